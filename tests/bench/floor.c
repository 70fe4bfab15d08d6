/* The least that any server can spend on a small hit: epoll, one read and one write of a canned
 * response, with no parsing.
 *
 *   floor PORT BODY_FILE */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#define BODY_LIMIT 4096

static char response[BODY_LIMIT + 100];

static size_t load_response(const char *path) {
    char body[BODY_LIMIT];
    FILE *file = fopen(path, "rb");
    if (!file)
        return 0;
    size_t length = fread(body, 1, sizeof body, file);
    fclose(file);
    int head = snprintf(response, sizeof response, "HTTP/1.1 200 OK\r\nContent-Length: %zu\r\n\r\n",
                        length);
    memcpy(response + head, body, length);
    return (size_t)head + length;
}

static int watch(int poller, int fd) {
    return epoll_ctl(poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}});
}

int main(int count, char **words) {
    size_t length = count == 3 ? load_response(words[2]) : 0;
    if (!length) {
        fputs("usage: floor PORT BODY_FILE\n", stderr);
        return 2;
    }
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)strtoul(words[1], NULL, 10)),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0), poller = epoll_create1(0);
    if (setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) ||
        bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 4096) ||
        watch(poller, listener)) {
        perror("floor");
        return 1;
    }
    for (;;) {
        struct epoll_event events[128];
        char request[4096];
        for (int i = 0, ready = epoll_wait(poller, events, 128, -1); i < ready; i++) {
            int fd = events[i].data.fd;
            if (fd == listener)
                watch(poller, accept4(listener, NULL, NULL, SOCK_NONBLOCK));
            else if (recv(fd, request, sizeof request, 0) <= 0 ||
                     send(fd, response, length, MSG_NOSIGNAL) < 0)
                close(fd);
        }
    }
}
