/* Serves from a loop that acts as AFL++'s persistent one does since 4.05. A long line aborts. usage: looping PORT */
#include <arpa/inet.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

volatile char *signature = "##SIG_AFL_PERSISTENT##";

int main(int argc, char **argv) {
  struct sockaddr_in address = {AF_INET, htons(atoi(argv[1])), {htonl(INADDR_LOOPBACK)}};
  int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (bind(listener, (void *)&address, sizeof address) || listen(listener, 64)) return 3;
  for (int round = 0; round < 40; round++) {
    if (round) raise(SIGSTOP);
    char line[256];
    int peer = accept(listener, 0, 0);
    for (int size; (size = read(peer, line, sizeof line)) > 0; send(peer, "OK\n", 3, MSG_NOSIGNAL))
      if (size > 100 && argc > 2) abort();
    close(peer);
  }
}
