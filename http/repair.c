#include "http/repair.h"

#include "http/line.h"

#define CRLF SPAN("\r\n")

struct line {
    struct span name, value; /* with no colon, the name is the whole line */
    enum http_field_id id;
    bool has_colon;
};

/* What the Content-Length and Transfer-Encoding lines say between them. */
struct framing {
    size_t length_count, coding_count;
    struct span length, coding;
    bool lengths_differ;
};

static bool is_framing(enum http_field_id id) {
    return id == HTTP_CONTENT_LENGTH || id == HTTP_TRANSFER_ENCODING;
}

/* The one length that a list repeats, such as "5, 5" (RFC 9110, 8.6), or else the list. */
static struct span single_length(struct span list) {
    struct span rest = list, first = span_trim(span_cut(&rest, ','));
    for (struct span other; http_list_next(&rest, &other);)
        if (!span_equal(first, other))
            return list;
    return first;
}

static struct line split(struct span text) {
    if (!span_has(text, ':') || ascii_is_blank(text.data[0]))
        return (struct line){.name = text};
    struct span name = span_trim(span_cut(&text, ':')), value = span_trim(text);
    enum http_field_id id = http_field_identify(name);
    return (struct line){name, id == HTTP_CONTENT_LENGTH ? single_length(value) : value, id, true};
}

/* Ends each line with CRLF, joins folded ones, and drops indented ones before the first field
 * (RFC 9112, 2.2 and 5.2). */
static struct span unfold(struct span text, char *room, bool *is_in_doubt) {
    char *start = room;
    bool may_fold = false;
    for (struct span line; (line = http_cut_line(&text)).length;) {
        bool is_indented = ascii_is_blank(line.data[0]);
        if (is_indented && room == start) {
            *is_in_doubt = true;
            continue;
        }
        if (is_indented && may_fold) {
            room -= CRLF.length;
            span_place(SPAN(" "), &room);
            line = span_trim(line);
        } else {
            may_fold = span_has(line, ':');
        }
        span_place(line, &room);
        span_place(CRLF, &room);
    }
    return (struct span){start, (size_t)(room - start)};
}

static struct framing survey(struct span text) {
    struct framing framing = {0};
    while (text.length) {
        struct line line = split(http_cut_line(&text));
        if (line.id == HTTP_CONTENT_LENGTH) {
            framing.lengths_differ |=
                framing.length_count++ && !span_equal(line.value, framing.length);
            framing.length = line.value;
        } else if (line.id == HTTP_TRANSFER_ENCODING) {
            framing.coding_count++;
            framing.coding = line.value;
        }
    }
    return framing;
}

static bool has_only_coding(const struct framing *framing, struct span coding) {
    return framing->coding_count == 1 && span_equal_nocase(framing->coding, coding);
}

static bool is_sound(const struct framing *framing, bool is_1_0) {
    if (framing->coding_count)
        return has_only_coding(framing, SPAN("chunked")) && !framing->length_count && !is_1_0;
    uint64_t length;
    return !framing->length_count ||
           (!framing->lengths_differ && span_to_number(framing->length, &length) &&
            length <= INT64_MAX);
}

/* The set of framing fields that have no say in where this response ends (RFC 9112, 6.3). */
static uint64_t overruled_fields(const struct framing *framing, bool is_1_0, bool has_body) {
    if (is_sound(framing, is_1_0))
        return 0;
    if (!has_body)
        return HTTP_BIT(HTTP_CONTENT_LENGTH) | HTTP_BIT(HTTP_TRANSFER_ENCODING);
    if (has_only_coding(framing, SPAN("chunked")))
        return HTTP_BIT(HTTP_CONTENT_LENGTH);
    return has_only_coding(framing, SPAN("identity")) ? HTTP_BIT(HTTP_TRANSFER_ENCODING) : 0;
}

/* Chromium ends a line at a bare CR and Squid does not, so only one would see such a field. */
static bool hides_framing(struct span value) {
    for (span_cut(&value, '\r'); value.length;) {
        struct span part = span_cut(&value, '\r');
        if (is_framing(http_field_identify(span_trim(span_cut(&part, ':')))))
            return true;
    }
    return false;
}

/* Turns control characters into spaces (RFC 9110, 5.5), in the room that the line is in. */
static void blank_controls(const struct line *line, bool *is_in_doubt) {
    struct span value = line->value;
    if (!span_any(value, http_is_control_but_tab) || is_framing(line->id) ||
        span_has(value, '\0') || hides_framing(value))
        return;
    /* A field that Larder acts on may have meant something else, and a CR may hide another. */
    *is_in_doubt |= line->id != HTTP_OTHER_FIELD || span_has(value, '\r');
    for (char *at = (char *)value.data; at < value.data + value.length; at++)
        if (http_is_control_but_tab((uint8_t)*at))
            *at = ' ';
}

/* As span_place, for bytes that may overlap where they go. */
static void move(struct span span, char **cursor) {
    if (span.length)
        memmove(*cursor, span.data, span.length);
    *cursor += span.length;
}

struct span http_repair_fields(struct span text, char *room, struct http_head *head,
                               bool has_body) {
    char *start = room;
    bool is_in_doubt = false;
    text = unfold(text, room, &is_in_doubt);
    struct framing framing = survey(text);
    uint64_t dropped = head->status ? overruled_fields(&framing, head->is_1_0, has_body) : 0;
    is_in_doubt |= dropped != 0;
    while (text.length) { /* no line grows, so they are rewritten in place */
        struct line line = split(http_cut_line(&text));
        if (dropped & HTTP_BIT(line.id))
            continue;
        if (line.id == HTTP_CONTENT_LENGTH && !framing.lengths_differ)
            dropped |= HTTP_BIT(HTTP_CONTENT_LENGTH);
        blank_controls(&line, &is_in_doubt);
        move(line.name, &room);
        move(line.has_colon ? SPAN(":") : SPAN(""), &room);
        move(line.value, &room);
        move(CRLF, &room);
    }
    move(CRLF, &room);
    head->is_irregular |= is_in_doubt && head->status;
    return (struct span){start, (size_t)(room - start)};
}
