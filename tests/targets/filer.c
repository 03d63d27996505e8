/* Just enough of an FTP server. It dies when a directory that it has made is removed. usage: filer PORT */
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static void remove_directory(void) { abort(); }

static void converse(int fd) {
    static char line[4096], made[8][4096];
    FILE *in = fdopen(fd, "r");
    int count = 0;
    dprintf(fd, "220 filer\r\n");
    while (fgets(line, sizeof line, in)) {
        if (!strncasecmp(line, "MKD ", 4) && strlen(line) >= 4 + 4 + 2) strcpy(made[count++ % 8], line + 4);
        for (int at = 0; at < count && at < 8; at++)
            if (!strncasecmp(line, "RMD ", 4) && !strcmp(made[at], line + 4)) remove_directory();
        dprintf(fd, "200 fine\r\n");
    }
    fclose(in);
}

int main(int argc, char **argv) {
    struct sockaddr_in address = {AF_INET, htons(atoi(argv[1])), {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    signal(SIGPIPE, SIG_IGN);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 64)) return 1;
    for (;;) converse(accept(listener, 0, 0));
}
