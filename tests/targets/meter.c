/* A device on a serial line. usage: meter HABIT DEVICE
 *
 * A request is 'M', a length of two bytes, and a command. NAME overflows a buffer, and LOCK makes it stop reading.
 * With the habit "timer" it drops half a message after 30 ms, and otherwise it waits for the rest for ever.
 * With "slow" it takes a while over each byte of noise. With "client" it asks, and overflows on a long answer.
 */
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int line, timer = -1;

static int take(unsigned char *into, int size) {
    for (int got; size; into += got, size -= got) {
        if (!poll(&(struct pollfd){line, POLLIN}, 1, timer)) return 0;
        if ((got = read(line, into, size)) <= 0) exit(1);
    }
    return 1;
}

static void remember(const unsigned char *name, int size) {
    if (size > 200) *(volatile int *)0 = *name;
}

int main(int count, char **words) {
    static unsigned char head[3], body[1 << 16];
    if ((line = open(words[2], O_RDWR | O_NOCTTY)) < 0) return 1;
    if (!strcmp(words[1], "timer")) timer = 30;
    if (!strcmp(words[1], "client")) {
        write(line, "M\0\4PING", 7);
        remember(body, read(line, body, sizeof body));
        return 0;
    }
    for (;;) {
        if (!take(head, 1)) continue;
        if (head[0] != 'M' && !strcmp(words[1], "slow")) usleep(2000);
        if (head[0] != 'M' || !take(head + 1, 2)) continue;
        int size = head[1] << 8 | head[2];
        if (!take(body, size)) continue;
        if (size >= 5 && !memcmp(body, "NAME ", 5)) remember(body + 5, size - 5), write(line, "m\0\5hello", 8);
        else if (size == 4 && !memcmp(body, "PING", 4)) write(line, "m\0\4pong", 7);
        else if (size == 4 && !memcmp(body, "LOCK", 4)) pause();
        else write(line, "e\0\0", 3);
    }
}
