/* Requests and responses, with their bodies. A message reads the same however its bytes are split,
 * and what Larder writes of it reads back the same.
 *
 * Input: a byte that picks the kind of message, a byte that sizes the pieces, then the message. */
#include "http/body.h"
#include "http/parse.h"
#include "http/value.h"
#include "http/write.h"
#include "tests/fuzz/fuzz.h"

struct kind {
    bool is_request;
    enum http_method answers;
};

struct reading {
    struct http_head *head; /* NULL unless the verdict is HTTP_PARSED */
    enum http_verdict verdict;
    bool body_broken, body_ended;
    size_t used;
    struct buffer content;
};

static void read_head(struct kind kind, struct span bytes, size_t piece, struct reading *reading) {
    struct http_parse parse = {0};
    size_t arrived = 0;
    do {
        arrived += MIN(piece, bytes.length - arrived);
        char *moved = fuzz_copy(span_first(bytes, arrived));
        struct span input = {moved, arrived};
        reading->verdict = kind.is_request ? http_parse_request(&parse, input)
                                           : http_parse_response(&parse, input, kind.answers);
        free(moved);
    } while (reading->verdict == HTTP_INCOMPLETE && arrived < bytes.length);

    if (reading->verdict == HTTP_PARSED) {
        REQUIRE(parse.length <= MIN(arrived, HTTP_HEAD_LIMIT));
        reading->head = parse.head;
        reading->used = parse.length;
    } else {
        REQUIRE(!parse.head && (reading->verdict == HTTP_INCOMPLETE || parse.problem));
    }
}

static void read_body(struct span bytes, size_t piece, struct reading *reading) {
    struct http_body body;
    REQUIRE(http_body_begin(&body, reading->head));
    while (!http_body_ended(&body) && !reading->body_broken && reading->used < bytes.length) {
        struct span next = span_first(span_skip(bytes, reading->used), piece), content;
        char *data = fuzz_copy(next);
        size_t used;
        reading->body_broken = !http_body_decode(&body, data, next.length, &used, &content);
        if (!reading->body_broken) {
            REQUIRE(used == next.length || (used < next.length && http_body_ended(&body)));
            buffer_add(&reading->content, content);
            reading->used += used;
        }
        free(data);
    }
    reading->body_ended = !reading->body_broken && http_body_close(&body);
    http_body_free(&body);
}

static struct reading read_message(struct kind kind, struct span bytes, size_t piece) {
    struct reading reading = {0};
    read_head(kind, bytes, piece, &reading);
    if (reading.head)
        read_body(bytes, piece, &reading);
    return reading;
}

static void reading_free(struct reading *reading) {
    http_head_release(reading->head);
    buffer_free(&reading->content);
}

static void require_same(const struct reading *one, const struct reading *other) {
    const struct http_head *a = one->head, *b = other->head;
    REQUIRE(a && b);
    REQUIRE(span_equal(a->method_name, b->method_name) && span_equal(a->target, b->target));
    REQUIRE(a->status == b->status && span_equal(a->reason, b->reason));
    REQUIRE(a->is_1_0 == b->is_1_0);
    REQUIRE(a->framing == b->framing && a->content_length == b->content_length);
    REQUIRE(a->field_count == b->field_count);
    for (size_t i = 0; i < a->field_count; i++) {
        REQUIRE(span_equal(a->fields[i].name, b->fields[i].name));
        REQUIRE(span_equal(a->fields[i].value, b->fields[i].value));
        REQUIRE(a->fields[i].hop_by_hop == b->fields[i].hop_by_hop);
    }
    REQUIRE(one->body_broken == other->body_broken && one->body_ended == other->body_ended);
    REQUIRE(one->body_broken ||
            span_equal(buffer_span(&one->content), buffer_span(&other->content)));
}

/* Nothing in it could make the next recipient see other lines, or another length. */
static void require_unambiguous(const struct http_head *head) {
    const struct span breaks = SPAN("\r\n\0");
    REQUIRE(!fuzz_has_any(head->target, SPAN("\r\n\0 \t")) && !fuzz_has_any(head->reason, breaks));
    HTTP_EACH_FIELD (field, head)
        REQUIRE(http_is_token(field->name) && !fuzz_has_any(field->value, breaks));
    REQUIRE(http_count(head, HTTP_CONTENT_LENGTH) + http_count(head, HTTP_TRANSFER_ENCODING) <= 1);
    uint64_t length;
    if (http_has(head, HTTP_CONTENT_LENGTH))
        REQUIRE(span_to_number(http_value(head, HTTP_CONTENT_LENGTH), &length) &&
                length == head->content_length);
}

static void require_storable(const struct http_head *head) {
    struct buffer text = {0};
    http_write_status(&text, head->status, head->reason);
    HTTP_EACH_FIELD (field, head)
        http_write_field(&text, field->name, field->value);
    struct http_head *stored = http_parse_stored(buffer_span(&text));
    REQUIRE(stored && stored->field_count == head->field_count);
    http_head_release(stored);
    buffer_free(&text);
}

static void write_message(struct buffer *out, const struct reading *reading) {
    const struct http_head *head = reading->head;
    const char *version = head->is_1_0 ? "HTTP/1.0" : "HTTP/1.1";
    if (head->status)
        buffer_printf(out, "%s %d %.*s\r\n", version, head->status, SPAN_ARGS(head->reason));
    else
        buffer_printf(out, "%.*s %.*s %s\r\n", SPAN_ARGS(head->method_name),
                      SPAN_ARGS(head->target), version);
    HTTP_EACH_FIELD (field, head)
        http_write_field(out, field->name, field->value);
    buffer_add_text(out, "\r\n");

    struct span content = buffer_span(&reading->content);
    if (head->framing == HTTP_CHUNKED)
        buffer_printf(out, "%zx\r\n", content.length);
    buffer_add(out, content);
    if (head->framing == HTTP_CHUNKED)
        buffer_add_text(out, content.length ? "\r\n0\r\n\r\n" : "\r\n");
}

static void require_reads_back(struct kind kind, const struct reading *reading) {
    struct buffer written = {0};
    write_message(&written, reading);
    struct reading again = read_message(kind, buffer_span(&written), SIZE_MAX);
    /* A space after each colon can take a head past the limit. */
    if (again.verdict != HTTP_HEAD_TOO_LARGE) {
        require_same(reading, &again);
        /* What had to be mended may end its connection, and is regular once it has been. */
        const struct http_head *head = reading->head;
        REQUIRE(!again.head->is_irregular);
        REQUIRE(head->persistent == again.head->persistent ||
                (!head->persistent && (head->is_irregular || head->method == HTTP_CONNECT)));
        REQUIRE(again.used == buffer_length(&written));
    }
    reading_free(&again);
    buffer_free(&written);
}

FUZZ_TARGET(input) {
    static const struct kind kinds[] = {
        {.is_request = true}, {false, HTTP_GET}, {false, HTTP_HEAD}, {false, HTTP_CONNECT}};
    struct kind kind = kinds[fuzz_take_byte(&input) % COUNT_OF(kinds)];
    size_t piece = 1 + fuzz_take_byte(&input) % 16 + input.length / 256;

    struct reading whole = read_message(kind, input, SIZE_MAX);
    struct reading split = read_message(kind, input, piece);
    /* With several faults in a head, which one is named may depend on what has arrived. */
    REQUIRE((whole.verdict == HTTP_INCOMPLETE) == (split.verdict == HTTP_INCOMPLETE));
    if (whole.head || split.head) {
        require_same(&whole, &split);
        REQUIRE(whole.head->persistent == split.head->persistent &&
                whole.head->is_irregular == split.head->is_irregular);
        if (!kind.is_request)
            require_storable(whole.head);
        REQUIRE(whole.body_broken || whole.used == split.used);
        require_unambiguous(whole.head);
        if (whole.body_ended)
            require_reads_back(kind, &whole);
    }
    reading_free(&whole);
    reading_free(&split);
}
