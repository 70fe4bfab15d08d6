/* A connected socket on a reactor. It is watched by edges, once and for all: an operation is simply
 * tried, and if it must wait, the stream's task is scheduled when it is worth trying again. */
#ifndef CORE_STREAM_H
#define CORE_STREAM_H

#include <sys/uio.h>

#include "core/address.h"
#include "core/reactor.h"

enum io {
    IO_DONE, /* some bytes were moved */
    IO_WAIT,
    IO_END, /* of the input, in good order */
    IO_FAILED,
};

struct stream;

/* How bytes get onto the socket and off it. */
struct transport {
    enum io (*read)(struct stream *stream, char *room, size_t size, size_t *count);
    /* `more` says that more follows at once. */
    enum io (*write)(struct stream *stream, const struct iovec *parts, int part_count, bool more,
                     size_t *count);
    enum io (*shut_output)(struct stream *stream);
    /* These two may be NULL. The first sends what `write` took and the socket did not. */
    enum io (*flush)(struct stream *stream);
    void (*free)(struct stream *stream);
};

/* Bytes as they are, which alone allows sendfile and splice. */
extern const struct transport plain_transport;

/* A zeroed one is closed. */
struct stream {
    struct event event;
    struct reactor *reactor;
    struct task *task; /* may be changed, or NULL */
    const struct transport *transport;
    void *session;         /* the transport's */
    struct counter *meter; /* if set, it counts the bytes that are read from the socket */
    int fd;
    bool readable, writable; /* as far as is known */
    bool is_drained;         /* the last read took all there was */
    bool has_ended;          /* the last byte has been read, and the peer closed in good order */
    bool is_spoiled;         /* TLS is to end without close_notify */
    bool peer_has_shut;      /* its output; input may remain */
};

/* Takes over a non-blocking socket, even if it fails for want of memory. */
bool stream_open(struct stream *stream, struct reactor *reactor, int fd, struct task *task);
/* Begins to connect. It has ended when the stream is writable, and stream_error then says how.
 * Returns 0 or an errno. */
int stream_connect(struct stream *stream, struct reactor *reactor, const struct address *address,
                   struct task *task);
int stream_error(const struct stream *stream);

void stream_close(struct stream *stream);
/* Has TCP probe a silent peer, so that one which has vanished shows as a failure. */
void stream_keep_alive(const struct stream *stream);
/* Makes the close a reset, which no peer can take for the end of a body. */
void stream_spoil(struct stream *stream);

static inline bool stream_is_plain(const struct stream *stream) {
    return stream->transport == &plain_transport;
}

static inline void stream_meter(const struct stream *stream, size_t count) {
    if (stream->meter)
        counter_add(stream->meter, count);
}

/* Turns the result of a system call into an outcome, and clears `ready` if it must wait. */
enum io stream_outcome(ssize_t result, bool *ready, size_t *count);

/* Saves the read that would find nothing. A reset that came with the last bytes then goes
 * unnoticed, until the next write, so it is for between messages. */
static inline void stream_expect_silence(struct stream *stream) {
    if (stream->is_drained && !stream->peer_has_shut)
        stream->readable = false;
}

#endif
