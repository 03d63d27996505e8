/* A client of a binary protocol, with planted faults. usage: gauge PORT [stay]
 * A frame is "GA", a type, a 16-bit id, a 16-bit length and a body. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#define FAULT(name) static void name(void) { *(volatile int *)0 = 1; }
FAULT(long_name) FAULT(negative_reading) FAULT(hidden_name)

static unsigned char body[65536];

static int ask(int fd, int type, const char *text) {
    unsigned char head[7] = {'G', 'A', type, 0, 0, 0, strlen(text)}, got[7], frame[300];
    getrandom(head + 3, 2, 0);
    write(fd, memcpy(memcpy(frame, head, 7) + 7, text, head[6]) - 7, 7 + head[6]);
    if (recv(fd, got, 7, MSG_WAITALL) != 7 || memcmp(got + 3, head + 3, 2) || got[2] != (type | 0x80)) exit(1);
    int size = got[5] << 8 | got[6];
    if (size && recv(fd, body, size, MSG_WAITALL) != size) exit(1);
    body[size] = 0;
    return size;
}

int main(int argc, char **argv) {
    struct sockaddr_in address = {AF_INET, htons(atoi(argv[1])), {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof address)) return 2;
    if (ask(fd, 1, "who are you") > 200) long_name();
    if (!strcmp((char *)body, "!block")) pause();
    if (!strcmp((char *)body, "!retry")) sleep(60);
    if (!strcmp((char *)body, "!spin")) for (;;) {}
    if (!strcmp((char *)body, "!hog")) memset(malloc(400 << 20), 1, 400 << 20);
#ifdef HIDDEN
    if (!strcmp((char *)body, "calibrate")) hidden_name();
#endif
    if (ask(fd, 2, "read the level") != 4) return 1;
    if (body[0] == 0xff && body[1] == 0xff) negative_reading();
    int level = 1000 / (body[2] << 8 | body[3]);
    if (argc > 2) for (;;) pause();
    return level < 0;
}
