/* A device on EtherType 0x88B5. A message is "BC", a type, a length, the value, and the sum of those bytes.
 * Usage: beacon INTERFACE mute|talk. One that talks also sends adverts and keep-alives, whatever it is asked.
 * The planted fault, in a mute one: a name of more than 100 bytes. */
#include <arpa/inet.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

static int sock;

static void say(struct sockaddr_ll *to, char type, const void *value, int size) {
    unsigned char out[300] = {'B', 'C', type, size};
    memcpy(out + 4, value, size);
    for (int at = 0; at < 4 + size; at++) out[4 + size] += out[at];
    sendto(sock, out, size + 5 < 46 ? 46 : size + 5, 0, (void *)to, sizeof *to);
}

int main(int argc, char **argv) {
    struct sockaddr_ll everyone = {AF_PACKET, htons(0x88B5), if_nametoindex(argv[1]), .sll_halen = 6}, peer = {0};
    int talks = !strcmp(argv[2], "talk");
    sock = socket(AF_PACKET, SOCK_DGRAM, 0);
    if (bind(sock, (void *)&everyone, sizeof everyone)) return 1;
    memset(everyone.sll_addr, 0xFF, 6);
    for (int tick = 0;; tick++) {
        unsigned char in[2000], sum = 0;
        socklen_t room = sizeof peer;
        struct pollfd waiting = {sock, POLLIN};
        int size = poll(&waiting, 1, talks ? 100 : -1) ? recvfrom(sock, in, sizeof in, 0, (void *)&peer, &room) : 0;
        if (talks) say(&everyone, 'A', "advert", 6);
        if (talks && peer.sll_halen) say(&peer, 'K', &tick, sizeof tick);
        if (size < 5 || memcmp(in, "BC", 2) || size < in[3] + 5) continue;
        for (int at = 0; at < 4 + in[3]; at++) sum += in[at];
        if (sum != in[4 + in[3]]) continue;
        if (!talks && in[2] == 'N' && in[3] > 100) *(volatile int *)0 = 1;
        if (talks) say(&peer, in[2] | 0x20, "done", 4);
    }
}
