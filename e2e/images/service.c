// The routes and the leak of e2e/demo/service.py, for images with no Python: POST /parse counts the
// integers in a JSON array and never frees its copy of their digits. It serves one client at a
// time.
#define _GNU_SOURCE
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>

enum { kPort = 8080, kMaxBodyBytes = 1 << 20, kMaxLineBytes = 1024 };

// Storing each copy here keeps the compiler from removing the leak.
static char* volatile last_digits;

static size_t parse(const char* body) {
  size_t items = 0;
  for (const char* item = body; *item == '[' || *item == ','; items++) {
    const char* end = strchrnul(++item, ',');
    last_digits = strndup(item, (size_t)(end - item));
    item = end;
  }
  return items;
}

// Returns the body's length, or -1 at the end of the stream.
static long read_head(FILE* client) {
  static const char header[] = "Content-Length:";
  char line[kMaxLineBytes];
  long length = 0;
  while (fgets(line, sizeof line, client)) {
    if (strcmp(line, "\r\n") == 0) return length;
    if (strncasecmp(line, header, strlen(header)) == 0)
      length = strtol(line + strlen(header), NULL, 10);
  }
  return -1;
}

static void serve(FILE* client) {
  const long length = read_head(client);
  if (length < 0 || length > kMaxBodyBytes) return;
  char* body = malloc((size_t)length + 1);
  if (!body) abort();
  body[fread(body, 1, (size_t)length, client)] = '\0';
  char answer[kMaxLineBytes] = "ok\n";
  if (length > 0) (void)snprintf(answer, sizeof answer, "{\"items\":%zu}\n", parse(body));
  free(body);
  dprintf(fileno(client), "HTTP/1.1 200 OK\r\nContent-Length: %zu\r\nConnection: close\r\n\r\n%s",
          strlen(answer), answer);
}

int main(void) {
  (void)signal(SIGPIPE, SIG_IGN);
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(kPort)};
  // A restarted container finds the connections of its last run in the pod's network namespace.
  const int yes = 1;
  (void)setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  if (bind(listener, (const struct sockaddr*)&address, sizeof address) != 0 ||
      listen(listener, SOMAXCONN) != 0) {
    perror("listen");
    return 1;
  }
  for (;;) {
    FILE* client = fdopen(accept(listener, NULL, NULL), "r");
    if (!client) continue;
    serve(client);
    (void)fclose(client);
  }
}
