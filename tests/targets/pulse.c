/* A binary server with one flaw, or with "none". usage: pulse FLAW PORT
   A record is a type, a version and a 16-bit size, and then the body. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LOGIN = 0x10, RESET, HEARTBEAT = 0x18, NAME, NOTE, LEVEL, SETPOINT, PADDING = 16 };
enum { DONE, UNKNOWN, MALFORMED, DENIED };
static const char *flaw;
static unsigned char *body, out[70000];
static char name[48], note[256];
static int note_size, is_in, failed_logins;

static int has(const char *wanted) { return !strcmp(flaw, wanted); }
static int number(const unsigned char *at) { return at[0] << 8 | at[1]; }

static int login(int size) {
  int user = size ? body[0] : 0, key = 1 + user < size ? body[1 + user] : -1;
  is_in = key >= 0 && 2 + user + key == size && user == 8 && !memcmp(body + 1, "operator", 8) && key == 9 &&
          !memcmp(body + 2 + user, "swordfish", 9);
  failed_logins += !is_in;
  return is_in ? 0 : -DENIED;
}

/* Returns the size of the reply's data, or minus an error. */
static int serve(int type, int size, unsigned char *data) {
  if (type == LOGIN) return login(size);
  if (type == RESET) return is_in |= has("order") && failed_logins, 0;
  if (type == HEARTBEAT) {
    int length = number(body);
    if (size < 2 + PADDING || (!has("over-read") && length > size - 2 - PADDING)) return -MALFORMED;
    memcpy(data, body, 2 + length);
    for (int at = 0; at < PADDING; at++) data[2 + length + at] = random();
    return 2 + length + PADDING;
  }
  if (type == NAME) {
    if (size >= sizeof name || memchr(body, 0, size)) return -MALFORMED;
    if (!has("stale")) memset(name, 0, sizeof name);
    memcpy(name, body, size), name[size] = 0;
    if (has("format") && !strchr(name, 'n') && !strchr(name, 's') && !strchr(name, '$') && !strchr(name, '*'))
      return memset(data, 0, sizeof name), snprintf((char *)data, sizeof name, name, 1, 2), sizeof name;
    return memcpy(data, name, sizeof name), sizeof name;
  }
  if (type == NOTE) { /* It answers with the last client's note, which is as it should be. */
    int last = note_size;
    if (size > sizeof note) return -MALFORMED;
    memcpy(data, note, last), memcpy(note, body, note_size = size);
    return last;
  }
  if (type != LEVEL && type != SETPOINT) return -UNKNOWN;
  if (!is_in) return -DENIED;
  if (type == LEVEL) return memcpy(data, "\x01\x2c\x07\x55", 4), 4;
  if (size != 2 && has("memory")) memset(malloc(8192), 1, 8192);
  return size != 2 || (number(body) > 1000 && !has("lenient")) ? -MALFORMED : 0;
}

int main(int argc, char **argv) {
  flaw = argv[1];
  body = calloc(1, 140000);
  for (int at = 256; at < 65000; at += 32) sprintf((char *)body + at, "session key %08lx", random());
  struct sockaddr_in address = {AF_INET, htons(atoi(argv[2])), {htonl(INADDR_LOOPBACK)}};
  int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (bind(listener, (void *)&address, sizeof address) || listen(listener, 64)) return 3;
  for (;;) {
    int peer = accept(listener, 0, 0);
    unsigned char head[4];
    is_in = failed_logins = 0;
    while (recv(peer, head, 4, MSG_WAITALL) == 4 && number(head + 2) <= 256) {
      int size = number(head + 2);
      if (size && recv(peer, body, size, MSG_WAITALL) != size) break;
      int result = serve(head[0], size, out + 5), length = 1 + (result < 0 ? 0 : result);
      /* Another make numbers its statuses otherwise. */
      out[0] = head[0], out[1] = 3, out[2] = length >> 8, out[3] = length;
      out[4] = (result < 0 ? -result : DONE) + 64 * has("other");
      send(peer, out, 4 + length, MSG_NOSIGNAL);
    }
    close(peer);
  }
}
