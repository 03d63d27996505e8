/* Checks that no mutation guesses. Only the named fault is live. usage: safe PORT FAULT [HOW]
 * HOW is udp, client, fork, threads, stdio, bytewise, kill-once or kill-always.
 * A frame is a type, a length, the payload and a CRC-32. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#define FAULT(name) static void name(void) { *(volatile int *)0 = 1; }
#define IS(setting, name) !strcmp(setting, #name)
FAULT(plain) FAULT(nested) FAULT(login) FAULT(loop) FAULT(digits) FAULT(word) FAULT(detour)
enum { LOGIN = 1, OPEN = 2, ANSWER = 0x80 };
static const char *live, *how;
static __thread FILE *stream;
static __thread struct sockaddr_in peer;
static __thread uint32_t ticket;

static uint32_t be32(const uint8_t *at) { return at[0] << 24 | at[1] << 16 | at[2] << 8 | at[3]; }

static uint32_t crc32(const uint8_t *data, int size) {
    uint32_t crc = ~0u;
    for (int bit = 0; bit < 8 * size; bit++) {
        if (bit % 8 == 0) crc ^= data[bit / 8];
        crc = crc >> 1 ^ (crc & 1) * 0xEDB88320;
    }
    return ~crc;
}

/* Two numbers, a count and some text. The compiler solves a mere product, and leaves the answer for the dictionary. */
static void check(const uint8_t *fields, int size, int is_logged_in) {
    char text[256] = "", secret[] = "gvmlkfnwhfz";
    if (size < 10) return;
    uint32_t first = be32(fields), second = be32(fields + 4), mixed = first;
    memcpy(text, fields + 9, size - 9);
    if (IS(live, plain) && (first ^ first >> 11) * 2246822519u + 77 == 0x5AFE5AFE) plain();
    if (IS(live, login) && is_logged_in && (second ^ second >> 13) * 3266489917u == 0x0BADC0DE) login();
    if (IS(live, nested) && first * 668265263u == 0x1234ABCD && (second + first) * 374761393u == 0x600DF00D) nested();
    if (IS(live, loop)) {
        for (int at = 0; at < fields[8] && text[at]; at++) mixed = mixed * 31 + text[at];
        if (mixed * 2246822519u == 0xFEEDFACE) loop();
    }
    if (IS(live, digits) && (uint32_t)strtoul(text, NULL, 10) * 40503u == 7351829u * 40503u) digits();
    if (IS(live, word)) {
        for (char *at = secret; *at; at++) *at ^= 3;
        if (!strcasecmp(text, secret)) word();
    }
    if (IS(live, detour)) { /* by way of the vDSO, the heap, a system call and instructions that Triton lacks */
        struct timespec now;
        uint32_t *kept = malloc(4);
        *kept = first + 1;
        clock_gettime(CLOCK_MONOTONIC, &now), getppid(), __builtin_ia32_rdtsc();
        volatile long double scale = size / 2.0L;
        if (*kept * (2246822519u + 2 * (int)(scale * 1.5)) == 0x5AFE5AFE) detour();
        free(kept);
    }
}

/* Stands in for a crash of the solver, whose attempt is our tracer while LD_BIND_NOW is set. */
static void kill_the_attempt(void) {
    char status[1024] = "";
    if (!getenv("LD_BIND_NOW") || open("killed", O_CREAT | (IS(how, kill-once) ? O_EXCL : 0), 0600) < 0) return;
    read(open("/proc/self/status", O_RDONLY), status, sizeof status - 1);
    int tracer = atoi(strstr(status, "TracerPid:") + 10);
    if (tracer) kill(tracer, SIGSEGV);
}

static int take(int fd, uint8_t *to, int size) {
    if (stream) return fread(to, 1, size, stream) == size;
    for (int got; size; to += got, size -= got) {
        got = read(fd, to, IS(how, bytewise) ? 1 : size);
        if (*how == 'k') kill_the_attempt();
        if (got <= 0) return 0;
    }
    return 1;
}

/* The size of the payload; -1 at the end, and -2 for a bad frame. */
static int receive(int fd, uint8_t *frame) {
    if (IS(how, udp)) {
        struct iovec parts[] = {{frame, 2}, {frame + 2, 259}};
        if (recvmsg(fd, &(struct msghdr){&peer, sizeof peer, parts, 2}, 0) != frame[1] + 6) return -2;
    } else if (!take(fd, frame, 2) || !take(fd, frame + 2, frame[1] + 4)) return -1;
    return be32(frame + 2 + frame[1]) == crc32(frame, 2 + frame[1]) ? frame[1] : -2;
}

static void say(int fd, int type, const void *payload, int size) {
    uint8_t frame[261] = {type, size};
    memcpy(frame + 2, payload, size);
    *(uint32_t *)(frame + 2 + size) = htonl(crc32(frame, 2 + size));
    sendto(fd, frame, size + 6, 0, IS(how, udp) ? (struct sockaddr *)&peer : NULL, IS(how, udp) ? sizeof peer : 0);
}

static void *converse(void *descriptor) {
    int fd = (long)descriptor, size;
    uint8_t frame[261], *payload = frame + 2;
    stream = IS(how, stdio) ? fdopen(fd, "r") : NULL, ticket = 0;
    while ((size = receive(fd, frame)) != -1) {
        if (frame[0] == LOGIN && size == 12 && !memcmp(payload, "alice:sesame", 12)) {
            getrandom(&ticket, 4, 0);
            say(fd, LOGIN | ANSWER, &ticket, 4);
        } else if (frame[0] == OPEN && size >= 4) {
            int is_logged_in = ticket && !memcmp(payload, &ticket, 4);
            check(payload + 4, size - 4, is_logged_in);
            say(fd, OPEN | ANSWER, is_logged_in ? "shut" : "who?", 4);
        }
    }
    stream ? fclose(stream) : close(fd);
    return NULL;
}

static int ask(int fd, struct sockaddr_in *address) {
    uint8_t frame[261];
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){5}, sizeof(struct timeval));
    if (connect(fd, (struct sockaddr *)address, sizeof *address)) return 1;
    say(fd, LOGIN, "alice:sesame", 12);
    int size = receive(fd, frame);
    check(frame + 2, size, 0);
    return size < 0;
}

int main(int argc, char **argv) {
    struct sockaddr_in address = {AF_INET, htons(atoi(argv[1])), {htonl(INADDR_LOOPBACK)}};
    live = argv[2], how = argc > 3 ? argv[3] : "";
    long own = socket(AF_INET, IS(how, udp) ? SOCK_DGRAM : SOCK_STREAM, 0);
    signal(SIGPIPE, SIG_IGN), signal(SIGCHLD, SIG_IGN);
    if (IS(how, client)) return ask(own, &address);
    if (bind(own, (struct sockaddr *)&address, sizeof address)) return 1;
    if (IS(how, udp)) converse((void *)own);
    listen(own, 64);
    for (long fd; (fd = accept(own, 0, 0)) >= 0;) {
        pthread_t thread;
        if (IS(how, threads)) pthread_create(&thread, NULL, converse, (void *)fd), pthread_detach(thread);
        else if (!IS(how, fork)) converse((void *)fd);
        else if (fork()) close(fd);
        else converse((void *)fd), _exit(0);
    }
}
