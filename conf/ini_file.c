#include "conf/ini_file.h"

#include <ini.h>
#include <stdio.h>

#include "conf/text_file.h"

#define FILE_LIMIT (16 * MIB)

struct reader {
    struct text_file file;
    const char *path;
    struct span pending; /* the line that inih has, until it finds a setting there */
    struct faults *faults;
    const struct ini_file_visitor *visitor;
};

static struct place place_of(const struct reader *reader) {
    return (struct place){reader->path, reader->file.line};
}

/* inih reports only the first line that it cannot parse, so the others are noticed here. */
static void refuse_pending(struct reader *reader) {
    struct span line = reader->pending;
    reader->pending.length = 0;
    if (line.length)
        faults_add(reader->faults, place_of(reader), "%s is not of the form key = value",
                   QUOTED(line));
}

/* inih would join an indented line to the one before, keep a "#" comment in the value and split a
 * long line in two. So it gets each line bare, and only as much of it as fits. It gets no headings,
 * which it would cut short and report only along with a key. */
static char *give_line(char *room, int size, void *argument) {
    struct reader *reader = argument;
    refuse_pending(reader);
    struct span line;
    if (faults_are_full(reader->faults) || !text_file_next_line(&reader->file, &line))
        return NULL;
    reader->pending = text_without_comment(line);
    if (span_starts_with(reader->pending, SPAN("["))) {
        reader->visitor->begin(reader->visitor->context, reader->pending, place_of(reader));
        reader->pending.length = 0;
    }
    snprintf(room, (size_t)size, "%.*s", SPAN_ARGS(span_first(reader->pending, (size_t)size / 2)));
    return room;
}

static int take_setting(void *argument, const char *section, const char *name, const char *value) {
    (void)section;
    (void)value; /* it may be cut short; the line has all of it */
    struct reader *reader = argument;
    struct span key = span_of(name), rest = reader->pending;
    while (rest.length && rest.data[0] != '=' && rest.data[0] != ':')
        rest = span_skip(rest, 1);
    /* "listen 127.0.0.1:3128", in Squid's manner, looks to inih like "key: value". */
    bool lacks_sign =
        span_starts_with(rest, SPAN(":")) && (span_has(key, ' ') || span_has(key, '\t'));
    if (key.length && !lacks_sign) {
        reader->pending.length = 0;
        reader->visitor->assign(reader->visitor->context, key, span_trim(span_skip(rest, 1)),
                                place_of(reader));
    }
    return 1;
}

void ini_file_read_text(struct span text, const char *name, struct faults *faults,
                        const struct ini_file_visitor *visitor) {
    struct reader reader = {
        .file.unread = text, .path = name, .faults = faults, .visitor = visitor};
    ini_parse_stream(give_line, &reader, take_setting, &reader);
}

int ini_file_read(const char *path, struct faults *faults, const struct ini_file_visitor *visitor) {
    struct text_file file;
    int error = text_file_read(&file, path, FILE_LIMIT);
    if (!error)
        ini_file_read_text(file.unread, path, faults, visitor);
    text_file_free(&file);
    return error;
}
