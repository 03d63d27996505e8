/* Keeps a count of jars, and has no handler for any signal. usage: pantry PORT [deaf] */
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int jars;

static void add_jars(int fd, const char *count) {
    jars += atoi(count) & 7;
    dprintf(fd, "200 added\n");
}

static void clear_shelves(int fd) {
    for (int shelf = 0; shelf < 4; shelf++) {
        if (jars > shelf)
            jars -= shelf;
        else
            jars = 0;
    }
    dprintf(fd, "200 cleared\n");
}

static void ignore(int number) {}

int main(int argc, char **argv) {
    struct sockaddr_in address = {AF_INET, htons(atoi(argv[1])), {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    char line[256];
    signal(SIGPIPE, SIG_IGN);
    if (argc > 2) signal(SIGTERM, ignore);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 64)) return 1;
    for (;;) {
        int fd = accept(listener, 0, 0);
        FILE *in = fdopen(fd, "r");
        while (fgets(line, sizeof line, in)) {
            if (!strncmp(line, "STORE ", 6))
                add_jars(fd, line + 6);
            else if (!strncmp(line, "SPRINGCLEAN", 11))
                clear_shelves(fd);
            else
                dprintf(fd, "500 what\n");
        }
        fclose(in);
    }
}
