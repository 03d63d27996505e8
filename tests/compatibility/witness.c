/* A peer that never fails, and notes what it is sent. usage: witness server|client lines|frames PORT
 * The file `heard` gets a line for each connection, in the order in which they began: the size and the FNV-1a hash of
 * its first bytes, and how many connections were open before it.
 * A frame is a type, a number, a 16-bit length, a body, and the sum of all those bytes.
 * What it does depends on the bytes alone, never on how they are cut into packets. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SAY(talk, text) write((talk)->fd, text, sizeof text - 1)
#define MOST_ANSWERS 400 /* so that it never waits for a fuzzer that has stopped reading */
#define MOST_NOTED 32768 /* on a busy machine, a connection can be reset before a longer case has all arrived */

typedef struct {
    int fd, others, at, end;
    unsigned size, hash;
    off_t line;
    unsigned char buffer[65536];
} Talk;

static int heard, frames;
static _Atomic int talks;

static void note(Talk *talk) {
    char line[32];
    pwrite(heard, line, sprintf(line, "%08x:%08x %03d\n", talk->size, talk->hash, talk->others), talk->line);
}

static Talk *begin(int fd) {
    Talk *talk = calloc(1, sizeof *talk);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    talk->fd = fd, talk->others = talks++, talk->hash = 2166136261, talk->line = lseek(heard, 0, SEEK_END);
    note(talk);
    return talk;
}

/* Returns -1 at the end. The line is kept up to date, since the process may be killed while it waits. */
static int next_byte(Talk *talk) {
    if (talk->at >= talk->end) {
        talk->at = 0;
        if ((talk->end = read(talk->fd, talk->buffer, sizeof talk->buffer)) <= 0) return -1;
        for (int at = 0; at < talk->end && talk->size < MOST_NOTED; at++, talk->size++)
            talk->hash = (talk->hash ^ talk->buffer[at]) * 16777619;
        note(talk);
    }
    return talk->buffer[talk->at++];
}

/* Returns 1 for a good message, 0 for a wrong sum, and -1 at the end. */
static int next_message(Talk *talk) {
    int byte, sum = 0;
    if (!frames) {
        while ((byte = next_byte(talk)) != '\n') if (byte < 0) return -1;
        return 1;
    }
    for (int at = 0, size = 4; at < size; at++, sum += byte) {
        if ((byte = next_byte(talk)) < 0) return -1;
        if (at == 2) size += byte << 8;
        if (at == 3) size += byte;
    }
    return (byte = next_byte(talk)) < 0 ? -1 : byte == (sum & 0xff);
}

static void *answer(void *argument) {
    Talk *talk = argument;
    if (!frames) SAY(talk, "220 witness\r\n");
    for (int good, answers = 0; (good = next_message(talk)) >= 0; answers++) {
        if (answers >= MOST_ANSWERS) continue;
        if (!frames) SAY(talk, "200 ticket=7f3a\r\n");
        else if (good) SAY(talk, "\x81\x00\x00\x04\x11\x22\x33\x44\x2f");
        else SAY(talk, "\xff\x00\x00\x00\xff");
    }
    talks--;
    close(talk->fd);
    free(talk);
    return NULL;
}

static void ask(Talk *talk) {
    if (frames) {
        SAY(talk, "\x01\x01\x00\x0b" "\x05" "alice" "\x00\x00\x0e\x10\x03" "\x31");
        next_message(talk);
        SAY(talk, "\x02\x02\x00\x0d" "\x11\x22\x33\x44" "notes.txt" "\x72");
    } else {
        next_message(talk);
        SAY(talk, "USER alice\r\n");
        next_message(talk);
        SAY(talk, "READ 7f3a /pub/notes.txt 10\r\n");
    }
    while (next_byte(talk) >= 0) {} /* closing first would cut a long answer short */
}

int main(int argc, char **argv) {
    struct sockaddr_in address = {AF_INET, htons(atoi(argv[3])), {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    frames = !strcmp(argv[2], "frames");
    heard = open("heard", O_WRONLY | O_CREAT, 0644);
    signal(SIGPIPE, SIG_IGN);
    if (!strcmp(argv[1], "client")) {
        if (connect(fd, (struct sockaddr *)&address, sizeof address)) return perror("connect"), 2;
        return ask(begin(fd)), 0;
    }
    if (bind(fd, (struct sockaddr *)&address, sizeof address) || listen(fd, 256)) return perror("bind"), 2;
    for (int connection; (connection = accept(fd, NULL, NULL)) >= 0;) {
        pthread_t thread;
        pthread_create(&thread, NULL, answer, begin(connection));
        pthread_detach(thread);
    }
}
