/* HTTP/1.1 framing on a stream, towards a client or an origin. Reads go to the reactor's scratch
 * space and writes straight to the socket, so a wire owns memory only for what is left over. */
#ifndef PROXY_WIRE_WIRE_H
#define PROXY_WIRE_WIRE_H

#include "core/buffer.h"
#include "core/pipe.h"
#include "http/body.h"
#include "http/parse.h"

/* The most that is read at once where it may have to be kept; with its framing, it fits 32 KiB. */
#define WIRE_READ_SIZE ((size_t)32000)

struct wire {
    struct sock sock;
    struct buffer input;  /* read, and not yet used */
    struct buffer output; /* goes before anything else that is sent; anyone may add to it */
    struct pipe *pipe; /* goes after `output`, and then nothing may be added until it is flushed */
    uint64_t sent;     /* bytes that the transport has taken */
    uint32_t chunk_left;
    bool is_chunking; /* set by whoever writes the head, for the body that follows it */
    bool is_backed_up;
};

void wire_close(struct wire *wire);
/* Gives back the memory of buffers that are empty. */
void wire_trim(struct wire *wire);
/* The same between messages, where a read is also not worth trying until the next event. */
void wire_rest(struct wire *wire);
/* Whether the peer has neither sent anything more nor closed. If not, input may have been lost. */
bool wire_is_quiet(struct wire *wire);

/* Adds up to `limit` bytes to the input. */
enum io wire_read_more(struct wire *wire, size_t limit);
/* Reads on until there is a verdict other than HTTP_INCOMPLETE, which is IO_DONE. It reads a
 * response to `request`, or with NULL, a request. */
enum io wire_read_head(struct wire *wire, struct http_parse *parse, const struct http_head *request,
                       enum http_verdict *verdict);

enum wire_body {
    WIRE_CONTENT, /* perhaps none; the body may have ended */
    WIRE_STARVED,
    WIRE_CUT_SHORT,
    WIRE_MALFORMED,
};

/* Takes up to `limit` bytes. *content is valid until the next read on this reactor. */
enum wire_body wire_read_body(struct wire *wire, struct http_body *body, size_t limit,
                              struct span *content);

/* These two send the output and then part of a body; *taken says how much of that part went. What
 * did not must be offered again. */
enum io wire_send(struct wire *wire, struct span bytes, size_t *taken);
enum io wire_send_file(struct wire *wire, int fd, uint64_t offset, uint64_t length, size_t *taken);
/* Takes all the bytes, keeping what the socket does not. With `is_last` it ends the body too. */
enum io wire_send_all(struct wire *wire, struct span bytes, bool is_last);
void wire_end_body(struct wire *wire);
/* IO_DONE once nothing is left. */
enum io wire_flush(struct wire *wire);

#endif
