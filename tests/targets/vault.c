/* A line server whose faults take feedback to find. Only the named one is live. usage: vault PORT FAULT [fork] */
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FAULT(name) static void name(void) { if (!strcmp(live, #name)) *(volatile int *)0 = 1; }
static const char *live;
FAULT(state) FAULT(code) FAULT(word) FAULT(operand)

static void keep_label(const char *label) {
    struct { char label[40]; void (*volatile then)(void); } entry = {"", NULL};
    if (strcmp(live, "copy")) return;
    strcpy(entry.label, label);
    if (entry.then) abort();
}

static void keep_note(const char *text) {
    char *copy = malloc(strlen(text) + 1), *spare = malloc(64);
    FILE *file = fopen("/dev/null", "w");
    if (!file) exit(3); /* giving up is no fault */
    if (copy) strcpy(copy, text);
    if (spare || !strcmp(live, "allocation")) *(volatile char *)spare = 0;
    free(copy), free(spare), fclose(file);
}

static const char *answer(char *line, int *mode) {
    static volatile int noise;
    for (int turns = rand() % 40; turns; turns--) noise++; /* an edge whose count varies by itself */
    if (!strncmp(line, "MODE ", 5)) return (*mode = line[5] == 'k') ? "211 keyed" : "210 plain";
    if (!strncmp(line, "READ ", 5)) {
        volatile char *name = line + 5;
        if (*mode && strlen(line) > 300) state();
        if (name[0] == 'q') if (name[1] == '7') if (name[2] == 'Z') code();
        char today[16];
        snprintf(today, sizeof today, "k%dz", 7919 * 13); /* so that it is nowhere in the program's file */
        if (!strcasecmp(line + 5, today)) operand();
        return "200 here";
    }
    if (!strncmp(line, "NOTE ", 5)) {
        if (strstr(line, " label=")) keep_label(strsep(&(char *){strstr(line, " label=") + 7}, " "));
        keep_note(line + 5);
        return "200 noted";
    }
    if (!strncmp(line, "DEFRAGMENT", 10)) word();
    return "500 what";
}

static void converse(int fd) {
    static char line[1 << 16];
    size_t size = 0;
    int mode = 0;
    for (ssize_t got; size < sizeof line && (got = read(fd, line + size, sizeof line - size)) > 0;) {
        size += got;
        for (char *end; (end = memchr(line, '\n', size)); memmove(line, end + 1, size -= end + 1 - line)) {
            char reply[32];
            *end = 0;
            write(fd, reply, snprintf(reply, sizeof reply, "%s\n", answer(line, &mode)));
        }
    }
}

int main(int argc, char **argv) {
    struct sockaddr_in address = {AF_INET, htons(atoi(argv[1])), {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    live = argv[2];
    signal(SIGPIPE, SIG_IGN), signal(SIGCHLD, SIG_IGN);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 64)) return 1;
    for (int fd; (fd = accept(listener, 0, 0)) >= 0; close(fd)) {
        if (argc < 4) converse(fd);
        else if (!fork()) converse(fd), _exit(0);
    }
}
