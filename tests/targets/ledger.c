/* A line server with a fault for each way of failing. usage: ledger PORT [fork | thread | udp | daemon | everywhere] */
#include <arpa/inet.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static _Atomic int fuse, armed, locked, guests;
static int *volatile nowhere;

static void first_caller(char *text) { strcpy((char *)nowhere, text); }
static void second_caller(char *text) { strcpy((char *)nowhere, text); }

static void hog(void) {
    char *volatile block = malloc(400 << 20);
    memset(block, 1, 400 << 20);
    free(block);
}

static void grind(void) {
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC * 0.4;) {}
}

/* True every other time, also across restarts. */
static int toss(void) { return !mkdir("tossed", 0700) || rmdir("tossed"); }

static void expire(int number) { abort(); }

static int descend(int depth) { return descend(depth + 1) + 1; }

static void copy_label(char *text) {
    char label[16];
    strcpy(label, text);
}

static int weariness;

static const char *answer(char *line) {
    if ((weariness || !strcmp(line, "!tire\n")) && weariness++ > 40) for (;;) pause();
    if (!strncmp(line, "!quote", 6)) fprintf(stderr, "PANIC: no such word %s", line + 6);
    if (!strncmp(line, "NAME ", 5)) {
        if (strlen(line) > 200) *nowhere = 1;
        if (strstr(line, "%n")) abort();
        return "200 hello\n";
    }
    if (!strncmp(line, "LABEL ", 6)) return copy_label(line + 6), "200 labelled\n";
    if (!strncmp(line, "ROOM ", 5)) {
        if (atol(line + 5) >= 1000) hog();
        return "200 reserved\n";
    }
    if (!strcmp(line, "TOTAL\n")) return "200 zero\n";
    if (!strcmp(line, "!first\n")) first_caller(line);
    if (!strcmp(line, "!second\n")) second_caller(line);
    if (!strcmp(line, "!heap\n")) strcpy(malloc(2), line);
    if (!strcmp(line, "!overflow\n")) return printf("%d", INT_MAX + (int)strlen(line)), "500 what\n";
    if (!strcmp(line, "!recurse\n")) descend(0);
    if (!strcmp(line, "!hog\n")) hog();
    if (!strcmp(line, "!grind\n")) grind();
    if (!strcmp(line, "!warn\n")) fprintf(stderr, "PANIC: table %d is corrupt\n", getpid());
    if (!strcmp(line, "!lock\n")) locked = 1;
    if (!strcmp(line, "!force\n") && locked) *nowhere = 6;
    if (!strcmp(line, "!race\n") && toss()) *nowhere = 7;
    if (!strncmp(line, "<script>", 8)) fprintf(stderr, "\033[2J</pre>]]>%s", line), *nowhere = 8;
    if (!strcmp(line, "!exit\n")) exit(3);
    if (!strcmp(line, "!spin\n")) for (;;) {}
    if (!strcmp(line, "!block\n")) for (;;) pause();
    if (!strcmp(line, "!later\n")) signal(SIGALRM, expire), ualarm(200000, 0);
    if (!strcmp(line, "!fuse\n")) fuse = 3;
    if (!strcmp(line, "!on-close\n")) armed = 1;
    if (!strcmp(line, "!once\n") && !access("once", F_OK) && !unlink("once")) *nowhere = 2;
    if (!strcmp(line, "!escape\n")) fputs("\033[2J[bold]gotcha\n", stderr), *nowhere = 3;
    return "500 what\n";
}

static void *converse(void *argument) {
    int fd = (long)argument, is_guest = 0;
    char line[4096];
    FILE *stream = fdopen(fd, "r");
    if (fuse && !--fuse) *nowhere = 4;
    dprintf(fd, "200 ledger\n");
    while (fgets(line, sizeof line, stream)) {
        if (!strcmp(line, "!guest\n") && !is_guest++ && ++guests > 1) *nowhere = 9;
        dprintf(fd, "%s", answer(line));
    }
    if (is_guest) guests--;
    fclose(stream);
    if (armed) {
        for (volatile int work = 0; work < 3000000; work++) {}
        *nowhere = 5;
    }
    return NULL;
}

int main(int argc, char **argv) {
    const char *mode = argc > 2 ? argv[2] : "";
    struct sockaddr_in address = {AF_INET, htons(atoi(argv[1])), {htonl(INADDR_LOOPBACK)}};
    int datagrams = !strcmp(mode, "udp"), listener = socket(AF_INET, datagrams ? SOCK_DGRAM : SOCK_STREAM, 0);
    if (!strcmp(mode, "everywhere")) address.sin_addr.s_addr = INADDR_ANY;
    /* No SO_REUSEADDR, so that a restart shows whether connections were left in TIME_WAIT. */
    if (bind(listener, (struct sockaddr *)&address, sizeof address)) return perror("bind"), 2;
    if (!strcmp(mode, "daemon")) daemon(1, 0);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_IGN);
    while (datagrams) {
        char line[4096] = "";
        socklen_t size = sizeof address;
        recvfrom(listener, line, sizeof line - 1, 0, (struct sockaddr *)&address, &size);
        const char *reply = answer(line);
        sendto(listener, reply, strlen(reply), 0, (struct sockaddr *)&address, size);
    }
    for (listen(listener, 64);;) {
        long fd = accept(listener, NULL, NULL);
        pthread_t thread;
        if (!strcmp(mode, "thread")) pthread_create(&thread, NULL, converse, (void *)fd), pthread_detach(thread);
        else if (strcmp(mode, "fork")) converse((void *)fd);
        else if (fork()) close(fd);
        else converse((void *)fd), _exit(0);
    }
}
