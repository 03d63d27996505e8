/* A DHCP client with a fault in each part of its parser. usage: lessee INTERFACE */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#define FAULT(name) static void name(void) { *(volatile int *)0 = 1; }
FAULT(long_host_name) FAULT(option_past_the_end) FAULT(no_end) FAULT(wide_route) FAULT(empty_mask)
FAULT(format_in_file) FAULT(ack_before_offer)

static unsigned char request[300] = {1, 1, 6}, reply[65536];
static int type;

/* Trusts its pointers. */
static int follow(unsigned char *list, int size, int at) {
    while (at < size && list[at] && list[at] < 0xc0) at += list[at] + 1;
    if (at + 1 < size && list[at] >= 0xc0) return follow(list, size, (list[at] & 0x3f) << 8 | list[at + 1]), at + 2;
    return at + 1;
}

static void parse(unsigned char *at, unsigned char *end, int depth) {
    for (; at < end && *at != 255; at += *at ? at[1] + 2 : 1) {
        int code = at[0], size = at[1];
        unsigned char *value = at + 2;
        if (!code) continue;
        if (value + size > end) option_past_the_end();
        if (code == 53 && size) type = *value;
        if (code == 1 && !size) empty_mask();
        if (code == 12 && size > 64) long_host_name();
        if (code == 121 && size && *value > 32) wide_route();
        if (code == 119) for (int next = 0; next < size;) next = follow(value, size, next);
        if (code == 52 && size && *value & 1 && !depth) parse(reply + 108, reply + 236, 1);
    }
    if (at >= end && !depth) no_end();
}

static void ask(int fd, int kind) {
    struct sockaddr_in everyone = {AF_INET, htons(67), {INADDR_BROADCAST}};
    memcpy(request + 236, (char[]){99, 130, 83, 99, 53, 1, kind, 50, 4, 0, 0, 0, 0, 255}, 14);
    memcpy(request + 245, reply + 16, 4);
    sendto(fd, request, sizeof request, 0, (struct sockaddr *)&everyone, sizeof everyone);
    for (type = 0; !type;) {
        int size = recv(fd, reply, sizeof reply, 0);
        if (size < 240 || memcmp(reply + 4, request + 4, 4) || memcmp(reply + 236, request + 236, 4)) continue;
        if (!memcmp(reply + 108, "%n", 2)) format_in_file();
        parse(reply + 240, reply + size, 0);
    }
}

int main(int argc, char **argv) {
    struct sockaddr_in own = {AF_INET, htons(68)};
    int on = 1, fd = socket(AF_INET, SOCK_DGRAM, 0);
    setsockopt(fd, SOL_SOCKET, SO_BROADCAST, &on, sizeof on);
    setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, argv[1], strlen(argv[1]));
    if (bind(fd, (struct sockaddr *)&own, sizeof own)) return perror("bind"), 2;
    getrandom(request + 4, 4, 0);
    getrandom(request + 29, 5, 0);
    ask(fd, 1);
    if (type == 5) ack_before_offer();
    if (type != 2) return 1;
    ask(fd, 3);
    return type != 5;
}
