#include "proxy/wire/wire.h"

#include <inttypes.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define SEND_LIMIT (2 * MIB) /* in one call, so that other connections get their turn */
#define FILE_COPY_SIZE (64 * KIB)

void wire_close(struct wire *wire) {
    sock_close(&wire->sock);
    buffer_free(&wire->input);
    buffer_free(&wire->output);
    pipe_return(wire->pipe);
    wire->pipe = NULL;
}

void wire_trim(struct wire *wire) {
    if (!buffer_length(&wire->input))
        buffer_free(&wire->input);
    if (!buffer_length(&wire->output))
        buffer_free(&wire->output);
}

void wire_rest(struct wire *wire) {
    wire_trim(wire);
    sock_expect_silence(&wire->sock);
}

static enum io read_scratch(struct wire *wire, size_t limit, struct span *bytes) {
    struct sock *sock = &wire->sock;
    bytes->data = sock->reactor->scratch;
    return sock->transport->read(sock, sock->reactor->scratch, MIN(limit, REACTOR_SCRATCH_SIZE),
                                 &bytes->length);
}

bool wire_is_quiet(struct wire *wire) {
    struct span unexpected;
    return !buffer_length(&wire->input) && read_scratch(wire, 1, &unexpected) == IO_WAIT;
}

enum io wire_read_more(struct wire *wire, size_t limit) {
    struct span bytes;
    enum io outcome = read_scratch(wire, limit, &bytes);
    if (outcome == IO_DONE)
        buffer_add(&wire->input, bytes);
    return wire->input.failed ? IO_FAILED : outcome;
}

static enum http_verdict parse_head(struct http_parse *parse, struct span input,
                                    const struct http_head *request) {
    return request ? http_parse_response(parse, input, request->method)
                   : http_parse_request(parse, input);
}

enum io wire_read_head(struct wire *wire, struct http_parse *parse, const struct http_head *request,
                       enum http_verdict *verdict) {
    struct buffer *input = &wire->input;
    *verdict = HTTP_INCOMPLETE;
    while (*verdict == HTTP_INCOMPLETE && !input->failed) {
        if (buffer_length(input) > parse->scanned) {
            if ((*verdict = parse_head(parse, buffer_span(input), request)) == HTTP_PARSED)
                buffer_consume(input, parse->length);
            continue;
        }
        struct span bytes;
        enum io outcome = read_scratch(wire, WIRE_READ_SIZE, &bytes);
        if (outcome != IO_DONE)
            return outcome;
        if (!buffer_length(input) && (*verdict = parse_head(parse, bytes, request)) == HTTP_PARSED)
            bytes = span_skip(bytes, parse->length);
        buffer_add(input, bytes);
    }
    if (input->failed) {
        http_head_release(parse->head);
        *parse = (struct http_parse){.problem = "memory ran out"};
        *verdict = HTTP_NO_MEMORY;
    }
    return IO_DONE;
}

enum wire_body wire_read_body(struct wire *wire, struct http_body *body, size_t limit,
                              struct span *content) {
    *content = SPAN("");
    struct buffer *input = &wire->input;
    struct span bytes = span_first(buffer_span(input), limit);
    bool is_left_over = bytes.length > 0;
    if (!is_left_over) {
        uint64_t plain = http_body_plain_bytes(body);
        enum io outcome = read_scratch(wire, plain ? MIN(plain, limit) : limit, &bytes);
        if (outcome == IO_WAIT)
            return WIRE_STARVED;
        if (outcome != IO_DONE)
            return outcome == IO_END && http_body_close(body) ? WIRE_CONTENT : WIRE_CUT_SHORT;
    }
    size_t used;
    if (!http_body_decode(body, (char *)bytes.data, bytes.length, &used, content))
        return WIRE_MALFORMED;
    if (is_left_over)
        buffer_consume(input, used);
    else
        buffer_add(input, span_skip(bytes, used));
    return input->failed ? WIRE_CUT_SHORT : WIRE_CONTENT;
}

static enum io note_write(struct wire *wire, enum io outcome, size_t count) {
    wire->sent += count;
    wire->is_backed_up |= outcome == IO_WAIT;
    wire->sock.readable |= outcome == IO_FAILED; /* no event will say so */
    return outcome == IO_END ? IO_FAILED : outcome;
}

/* One write of the output, the bytes and their suffix. *taken counts the last two. */
static enum io write_once(struct wire *wire, struct span bytes, struct span suffix, bool more,
                          size_t *taken) {
    struct span output = buffer_span(&wire->output), all[] = {output, bytes, suffix};
    struct iovec parts[COUNT_OF(all)];
    int part_count = 0;
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (all[i].length)
            parts[part_count++] = (struct iovec){(void *)all[i].data, all[i].length};
    size_t count = 0;
    enum io outcome = wire->output.failed ? IO_FAILED
                                          : wire->sock.transport->write(&wire->sock, parts,
                                                                        part_count, more, &count);
    buffer_consume(&wire->output, MIN(count, output.length));
    *taken = count - MIN(count, output.length);
    return note_write(wire, outcome, count);
}

static enum io flush_output(struct wire *wire, bool more) {
    enum io outcome = wire->output.failed ? IO_FAILED : IO_DONE;
    for (size_t none; outcome == IO_DONE && buffer_length(&wire->output);)
        outcome = write_once(wire, SPAN(""), SPAN(""), more, &none);
    return outcome;
}

enum io wire_flush(struct wire *wire) {
    enum io outcome = flush_output(wire, false);
    if (outcome == IO_DONE && wire->sock.transport->flush)
        outcome = note_write(wire, wire->sock.transport->flush(&wire->sock), 0);
    for (size_t count; outcome == IO_DONE && wire->pipe && wire->pipe->length;) {
        outcome = pipe_drain(wire->pipe, &wire->sock, &count);
        outcome = note_write(wire, outcome, count);
    }
    if (outcome == IO_DONE) {
        pipe_return(wire->pipe);
        wire->pipe = NULL;
        wire->is_backed_up = false;
    }
    return outcome;
}

/* How many of `length` bytes may follow, in the chunk that is open or in a new one. */
static size_t open_chunk(struct wire *wire, uint64_t length) {
    length = MIN(length, SEND_LIMIT);
    if (!wire->is_chunking)
        return length;
    if (!wire->chunk_left) {
        buffer_printf(&wire->output, "%" PRIx64 "\r\n", length);
        wire->chunk_left = (uint32_t)length;
    }
    return MIN(length, wire->chunk_left);
}

static void advance_chunk(struct wire *wire, size_t taken) {
    if (wire->is_chunking && taken && (wire->chunk_left -= (uint32_t)taken) == 0)
        buffer_add(&wire->output, SPAN("\r\n"));
}

enum io wire_send(struct wire *wire, struct span bytes, size_t *taken) {
    bytes.length = open_chunk(wire, bytes.length);
    enum io outcome = write_once(wire, bytes, SPAN(""), false, taken);
    advance_chunk(wire, *taken);
    return outcome;
}

enum io wire_send_file(struct wire *wire, int fd, uint64_t offset, uint64_t length, size_t *taken) {
    struct sock *sock = &wire->sock;
    *taken = 0;
    if (!sock->writable)
        return IO_WAIT;
    if (!sock_is_plain(sock)) {
        char *scratch = sock->reactor->scratch;
        ssize_t count = pread(fd, scratch, MIN(length, FILE_COPY_SIZE), (off_t)offset);
        return count > 0 ? wire_send(wire, (struct span){scratch, (size_t)count}, taken)
                         : IO_FAILED;
    }
    length = open_chunk(wire, length);
    enum io outcome = flush_output(wire, true);
    if (outcome != IO_DONE)
        return outcome;
    outcome = sock_outcome(sendfile(sock->fd, fd, &(off_t){(off_t)offset}, length), &sock->writable,
                           taken);
    advance_chunk(wire, *taken);
    return note_write(wire, outcome, *taken);
}

enum io wire_send_all(struct wire *wire, struct span bytes, bool is_last) {
    if (!bytes.length) {
        if (is_last)
            wire_end_body(wire);
        return is_last ? wire_flush(wire) : IO_DONE;
    }
    struct span suffix = SPAN("");
    if (wire->is_chunking) {
        buffer_printf(&wire->output, "%zx\r\n", bytes.length);
        suffix = is_last ? SPAN("\r\n0\r\n\r\n") : SPAN("\r\n");
        wire->is_chunking = !is_last;
    }
    size_t taken;
    if (write_once(wire, bytes, suffix, false, &taken) == IO_FAILED)
        return IO_FAILED;
    buffer_add(&wire->output, span_skip(bytes, taken));
    buffer_add(&wire->output, span_skip(suffix, taken - MIN(taken, bytes.length)));
    return wire_flush(wire);
}

void wire_end_body(struct wire *wire) {
    if (wire->is_chunking)
        buffer_add(&wire->output, SPAN("0\r\n\r\n"));
    wire->is_chunking = false;
}
