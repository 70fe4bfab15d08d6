#include "conf/rule_book.h"

#include <stdlib.h>

#include "conf/text_file.h"

/* A rule's id is the offset of its record. */
struct __attribute__((packed)) record {
    uint32_t line;
    uint8_t scope : 6, effect : 2;
    uint8_t length;
    char text[];
};

/* A run of records from one file, flag or variable. */
struct source {
    char *name;
    uint32_t first_id;
    bool is_list_file, is_dotted_file;
};

const char rule_no_memory[] = "could not be kept: memory ran out";
const char rule_too_many[] = "is past the ten million entries that a list may have";

bool rule_is_keyword(const struct rule *rule, struct span keyword) {
    return !rule->in_list_file && span_equal_nocase(rule->text, keyword);
}

static const struct record *record_at(const struct rule_book *book, uint32_t id) {
    return (const void *)(book->records.data + id);
}

static struct source *source_at(const struct rule_book *book, size_t index) {
    return (struct source *)(void *)book->sources.data + index;
}

static size_t source_count(const struct rule_book *book) {
    return buffer_length(&book->sources) / sizeof(struct source);
}

static bool is_from(const struct rule *rule, const struct source *source) {
    if (!rule->place.name || !source->name)
        return rule->place.name == source->name;
    return rule->in_list_file == source->is_list_file &&
           rule->in_dotted_file == source->is_dotted_file &&
           strcmp(rule->place.name, source->name) == 0;
}

static bool note_source(struct rule_book *book, const struct rule *rule, uint32_t id) {
    size_t count = source_count(book);
    if (count && is_from(rule, source_at(book, count - 1)))
        return true;
    struct source *source = (void *)buffer_reserve(&book->sources, sizeof *source);
    if (!source)
        return false;
    *source = (struct source){
        .first_id = id, .is_list_file = rule->in_list_file, .is_dotted_file = rule->in_dotted_file};
    if (rule->place.name)
        source->name = strdup(rule->place.name);
    buffer_commit(&book->sources, sizeof *source);
    return source->name || !rule->place.name;
}

const char *rule_book_add(struct rule_book *book, const struct rule *rule, uint32_t *id) {
    if (rule->text.length > RULE_LENGTH_LIMIT)
        return "is too long";
    if (book->count == RULE_COUNT_LIMIT)
        return rule_too_many;
    *id = (uint32_t)buffer_length(&book->records);
    size_t size = sizeof(struct record) + rule->text.length;
    struct record *record = (void *)buffer_reserve(&book->records, size);
    if (!record || !note_source(book, rule, *id))
        return rule_no_memory;
    record->line = rule->place.line;
    record->scope = rule->role.scope & RULE_SCOPE_LIMIT;
    record->effect = rule->role.effect & 3;
    record->length = (uint8_t)rule->text.length;
    memcpy(record->text, rule->text.data, rule->text.length);
    buffer_commit(&book->records, size);
    book->count++;
    return NULL;
}

void rule_book_free(struct rule_book *book) {
    for (size_t i = 0; i < source_count(book); i++)
        free(source_at(book, i)->name);
    buffer_free(&book->sources);
    buffer_free(&book->records);
}

struct span rule_book_text(const struct rule_book *book, uint32_t id) {
    const struct record *record = record_at(book, id);
    return (struct span){record->text, record->length};
}

struct rule_role rule_book_role(const struct rule_book *book, uint32_t id) {
    const struct record *record = record_at(book, id);
    return (struct rule_role){record->scope, record->effect};
}

uint32_t rule_book_next(const struct rule_book *book, uint32_t id) {
    return id + (uint32_t)sizeof(struct record) + record_at(book, id)->length;
}

struct rule rule_book_get(const struct rule_book *book, uint32_t id) {
    const struct source *source = source_at(book, source_count(book) - 1);
    while (source->first_id > id)
        source--;
    return (struct rule){
        .text = rule_book_text(book, id),
        .place = {source->name, record_at(book, id)->line},
        .in_list_file = source->is_list_file,
        .in_dotted_file = source->is_dotted_file,
    };
}

void rule_book_write(const struct rule_book *book, struct buffer *out,
                     void (*add_entry)(struct buffer *out, struct span text)) {
    if (!book->count)
        buffer_add_text(out, "none");
    for (size_t i = 0, count = source_count(book); i < count; i++) {
        const struct source *source = source_at(book, i);
        if (source->is_list_file) {
            buffer_add_text(out, i ? ", " : "");
            buffer_add_text(out, source->is_dotted_file ? ".@" : "@");
            text_add_word(out, span_of(source->name));
            continue;
        }
        size_t end = i + 1 < count ? source[1].first_id : buffer_length(&book->records);
        for (uint32_t id = source->first_id; id < end; id = rule_book_next(book, id)) {
            buffer_add_text(out, id ? ", " : "");
            add_entry(out, rule_book_text(book, id));
        }
    }
}
