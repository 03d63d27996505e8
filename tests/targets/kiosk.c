/* A line server with bugs that are hard to tell apart or to blame. Usage: kiosk PORT */
#include <arpa/inet.h>
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define IS(word) (!strncmp(line, word, strlen(word)))

static char shelf[32];

/* One defect, at two lines and under two callers. */
static void escape(const char *text) {
    for (char *out = shelf; *text != '\n'; text++) {
        if (*text == '<')
            *out++ = '[';
        else
            *out++ = *text;
    }
}

static void title(const char *text) { escape(text); }
static void author(const char *text) { escape(text); }

/* Another defect on the same buffer. */
static void tick_off(int at) { shelf[at] = 1; }

static void pay(int coins) { assert(coins > 0); }
static void refund(int coins) { assert(coins < 100); }

static void *clock_thread(void *unused) {
    for (;;) usleep(200);
}

static void *count_stock(void *unused) {
    for (volatile int left = 1; left;) {}
    return NULL;
}

static void answer(const char *line) {
    pthread_t thread;
    if (IS("TITLE ")) title(line + 6);
    if (IS("AUTHOR ")) author(line + 7);
    if (IS("TICK ")) tick_off(atoi(line + 5));
    if (IS("PAY ")) pay(atoi(line + 4));
    if (IS("REFUND ")) refund(atoi(line + 7));
    if (IS("EXIT ")) exit(atoi(line + 5));
    if (IS("COUNT")) {
        for (int clocks = 0; clocks < 8; clocks++) pthread_create(&thread, NULL, clock_thread, NULL);
        pthread_create(&thread, NULL, count_stock, NULL);
        pthread_join(thread, NULL);
    }
}

int main(int argc, char **argv) {
    struct sockaddr_in address = {AF_INET, htons(atoi(argv[1])), {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 64)) return 2;
    for (;;) {
        int peer = accept(listener, NULL, NULL);
        FILE *in = fdopen(peer, "r");
        for (char line[256]; fgets(line, sizeof line, in) && strchr(line, '\n');) {
            answer(line);
            send(peer, "OK\n", 3, MSG_NOSIGNAL);
        }
        fclose(in);
    }
}
