#include "core/stream.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#define JOIN_LIMIT (3 * KIB)
#define KEEPALIVE_IDLE 30 /* seconds, as is the interval */
#define KEEPALIVE_INTERVAL 10
#define KEEPALIVE_PROBES 6

enum io stream_outcome(ssize_t result, bool *ready, size_t *count) {
    *count = result > 0 ? (size_t)result : 0;
    if (result >= 0)
        return result ? IO_DONE : IO_END;
    if (errno != EAGAIN)
        return IO_FAILED;
    *ready = false;
    return IO_WAIT;
}

static enum io plain_read(struct stream *stream, char *room, size_t size, size_t *count) {
    *count = 0;
    if (!stream->readable)
        return IO_WAIT;
    enum io outcome = stream_outcome(recv(stream->fd, room, size, 0), &stream->readable, count);
    stream->is_drained = outcome == IO_DONE && *count < size;
    stream->has_ended |= outcome == IO_END;
    stream_meter(stream, *count);
    return outcome;
}

/* Joining short parts here costs less than what the kernel does to take in a list of them. */
static ssize_t send_parts(const struct stream *stream, const struct iovec *parts, int part_count,
                          int flags) {
    if (part_count == 1)
        return send(stream->fd, parts->iov_base, parts->iov_len, flags);
    size_t length = 0;
    for (int i = 0; i < part_count; i++)
        length += parts[i].iov_len;
    if (length > JOIN_LIMIT) {
        struct msghdr message = {.msg_iov = (struct iovec *)parts,
                                 .msg_iovlen = (size_t)part_count};
        return sendmsg(stream->fd, &message, flags);
    }
    char joined[JOIN_LIMIT], *end = joined;
    for (int i = 0; i < part_count; i++)
        span_place((struct span){parts[i].iov_base, parts[i].iov_len}, &end);
    return send(stream->fd, joined, length, flags);
}

static enum io plain_write(struct stream *stream, const struct iovec *parts, int part_count,
                           bool more, size_t *count) {
    *count = 0;
    if (!stream->writable)
        return IO_WAIT;
    return stream_outcome(
        send_parts(stream, parts, part_count, MSG_NOSIGNAL | (more ? MSG_MORE : 0)),
        &stream->writable, count);
}

static enum io plain_shut_output(struct stream *stream) {
    return shutdown(stream->fd, SHUT_WR) == 0 ? IO_DONE : IO_FAILED;
}

const struct transport plain_transport = {plain_read, plain_write, plain_shut_output, NULL, NULL};

static void on_edge(evutil_socket_t fd, short what, void *argument) {
    (void)fd;
    struct stream *stream = argument;
    stream->reactor->edges++;
    if (what & (EV_READ | EV_CLOSED)) {
        stream->readable = true;
        stream->is_drained = false;
    }
    stream->writable |= (what & EV_WRITE) != 0;
    stream->peer_has_shut |= (what & EV_CLOSED) != 0;
    if (stream->task)
        reactor_schedule(stream->reactor, stream->task);
}

bool stream_open(struct stream *stream, struct reactor *reactor, int fd, struct task *task) {
    *stream = (struct stream){.reactor = reactor,
                              .task = task,
                              .transport = &plain_transport,
                              .fd = fd,
                              .writable = true};
    event_assign(&stream->event, reactor->base, fd,
                 EV_READ | EV_WRITE | EV_CLOSED | EV_ET | EV_PERSIST, on_edge, stream);
    if (event_add(&stream->event, NULL) == 0)
        return true;
    stream_close(stream);
    return false;
}

int stream_connect(struct stream *stream, struct reactor *reactor, const struct address *address,
                   struct task *task) {
    struct sockaddr_storage target;
    socklen_t length = address_to_socket(address, &target);
    int fd = socket(target.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (connect(fd, (struct sockaddr *)&target, length) != 0 && errno != EINPROGRESS) {
        int error = errno;
        close(fd);
        return error;
    }
    if (!stream_open(stream, reactor, fd, task))
        return ENOMEM;
    stream->writable = false;
    return 0;
}

int stream_error(const struct stream *stream) {
    int error = 0;
    return getsockopt(stream->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}) ? errno
                                                                                            : error;
}

void stream_close(struct stream *stream) {
    if (!stream->transport)
        return;
    if (stream->transport->free)
        stream->transport->free(stream);
    event_del(&stream->event);
    close(stream->fd);
    stream->transport = NULL;
}

void stream_keep_alive(const struct stream *stream) {
    setsockopt(stream->fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_IDLE}, sizeof(int));
    setsockopt(stream->fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEPALIVE_INTERVAL}, sizeof(int));
    setsockopt(stream->fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){KEEPALIVE_PROBES}, sizeof(int));
    setsockopt(stream->fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
}

void stream_spoil(struct stream *stream) {
    stream->is_spoiled = true;
    struct linger at_once = {.l_onoff = 1};
    setsockopt(stream->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}
