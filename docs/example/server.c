/* The parser behind a UDP port. usage: server PORT */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

const char *answer(const uint8_t *data, size_t size);

int main(int argc, char **argv) {
    struct sockaddr_in address = {AF_INET, htons(atoi(argv[1])), {htonl(INADDR_LOOPBACK)}};
    int own = socket(AF_INET, SOCK_DGRAM, 0);
    if (bind(own, (struct sockaddr *)&address, sizeof address)) return 1;
    for (uint8_t data[2048];;) {
        socklen_t size = sizeof address;
        ssize_t got = recvfrom(own, data, sizeof data, 0, (struct sockaddr *)&address, &size);
        const char *reply = answer(data, got < 0 ? 0 : got);
        sendto(own, reply, strlen(reply), 0, (struct sockaddr *)&address, size);
    }
}
