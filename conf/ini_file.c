#include "conf/ini_file.h"

#include <ctype.h>

#include "conf/squid_directive.h"
#include "conf/text_file.h"

#define FILE_LIMIT (16 * MIB)

/* Form feeds count as spaces here. */
static struct span trim_key(struct span key) {
    while (key.length && isspace((unsigned char)key.data[0]))
        key = span_skip(key, 1);
    while (key.length && isspace((unsigned char)key.data[key.length - 1]))
        key.length--;
    return key;
}

/* A key has no spaces, or "listen 127.0.0.1:3128" would pass for "key: value". */
static bool split_setting(struct span line, struct span *key, struct span *value) {
    size_t sign = 0;
    while (sign < line.length && line.data[sign] != '=' && line.data[sign] != ':')
        sign++;
    *key = trim_key(span_first(line, sign));
    *value = span_trim(span_skip(line, sign + 1));
    return sign < line.length && key->length && !span_has(*key, ' ') && !span_has(*key, '\t');
}

static void refuse_line(struct span line, struct place place, struct faults *faults) {
    struct span rest = line, first;
    text_next_word(&rest, &first);
    if (squid_directive_refuse(first, place, faults))
        return;
    if (span_has(rest, '@')) /* it may hold a parent's password */
        faults_add(faults, place, "the line that starts with %s is not of the form key = value",
                   QUOTED(first));
    else
        faults_add(faults, place, "%s is not of the form key = value", QUOTED(line));
}

void ini_file_read_text(struct span text, const char *name, struct faults *faults,
                        const struct ini_file_visitor *visitor) {
    struct text_file file = {.unread = text};
    for (struct span line; !faults_are_full(faults) && text_file_next_line(&file, &line);) {
        struct place place = {name, file.line};
        struct span key, value;
        line = text_without_comment(line);
        if (span_starts_with(line, SPAN("[")))
            visitor->begin(visitor->context, line, place);
        else if (split_setting(line, &key, &value))
            visitor->assign(visitor->context, key, value, place);
        else if (line.length)
            refuse_line(line, place, faults);
    }
}

int ini_file_read(const char *path, struct faults *faults, const struct ini_file_visitor *visitor) {
    struct text_file file;
    int error = text_file_read(&file, path, FILE_LIMIT);
    if (!error)
        ini_file_read_text(file.unread, path, faults, visitor);
    text_file_free(&file);
    return error;
}
