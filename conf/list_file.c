#include "conf/list_file.h"

#include <errno.h>

#include "conf/blocklist_line.h"
#include "conf/host_list.h"
#include "conf/text_file.h"
#include "core/address.h"

#define FILE_LIMIT (256 * MIB)

/* Lines of one sort. */
struct tally {
    unsigned count, first_line;
};

struct reader {
    const struct list_file *file;
    const struct setting_type *type;
    struct buffer scratch;
    struct place place;
    bool is_adblock, is_markup;
    uint8_t scope;

    unsigned good_count, wrong_count; /* of lines */
    struct tally unusable, cosmetic, doubtful;
    const char *doubt; /* about the first doubtful entry */
    struct span doubtful_entry;
    bool has_bare_name, has_other_form;
    /* The first wrong lines. Whether they are faults or warnings is known only at the end. */
    struct mistake {
        unsigned line;
        struct span entry;
        const char *problem;
    } mistakes[FAULT_LIMIT + 1];
};

static void count(struct tally *tally, unsigned line) {
    if (!tally->count++)
        tally->first_line = line;
}

/* How some lines are read depends on others, which may come later. */
static void survey(struct reader *reader, struct text_file text) {
    bool has_exception = false, is_first = true;
    for (struct span line; text_file_next_line(&text, &line); is_first &= !line.length) {
        reader->is_markup |= is_first && span_starts_with(line, SPAN("<"));
        if (!reader->type->has_hosts)
            continue;
        reader->is_adblock |= blocklist_line_is_adblock(line);
        has_exception |=
            blocklist_line_parse(line, span_starts_with(line, SPAN("@@"))).effect != RULE_INCLUDES;
    }
    const struct list_file *file = reader->file;
    if (has_exception && *file->last_scope == RULE_SCOPE_LIMIT)
        faults_add(file->faults, file->named_at, "at most %d lists may have exceptions",
                   RULE_SCOPE_LIMIT);
    else if (has_exception)
        reader->scope = ++*file->last_scope;
}

static struct rule rule_for(const struct reader *reader, struct span entry) {
    return (struct rule){.text = entry,
                         .place = reader->place,
                         .in_list_file = true,
                         .in_dotted_file = reader->file->covers_subdomains,
                         .role.scope = reader->scope};
}

static void refuse(const struct reader *reader, struct span entry, const char *problem) {
    faults_add(reader->file->faults, reader->place, "%s: %s %s", reader->file->setting->key,
               reader->type->is_secret ? "an entry" : QUOTED(entry), problem);
}

/* Keeps the first problem of a line in *mistake, if it is one that the file can do without. */
static void add(struct reader *reader, struct rule rule, struct mistake *mistake) {
    buffer_clear(&reader->scratch);
    struct setting_input input = {reader->file->setting, rule, &reader->scratch};
    const char *problem = reader->type->read(reader->file->field, &input);
    if (problem && (!reader->type->check || problem == rule_no_memory || problem == rule_too_many))
        refuse(reader, rule.text, problem);
    else if (problem && !mistake->problem)
        *mistake = (struct mistake){reader->place.line, rule.text, problem};
}

static void read_names(struct reader *reader, struct blocklist_line line, struct mistake *mistake) {
    reader->has_other_form = true;
    while (line.names.length) {
        struct rule rule = rule_for(reader, span_cut(&line.names, '/'));
        rule.covers_subdomains = !line.is_exact;
        rule.role.effect = line.effect;
        if (line.is_important)
            rule.role.scope = 0;
        add(reader, rule, mistake);
    }
}

static void note_host(struct reader *reader, struct span entry) {
    struct address unused;
    if (!host_list_is_wildcard(entry)) {
        reader->has_bare_name =
            reader->has_bare_name || (!address_parse(entry, &unused) && !host_list_check(entry));
        return;
    }
    reader->has_other_form = true;
    const char *doubt = host_list_doubt(entry);
    if (doubt && !reader->doubtful.count) {
        reader->doubt = doubt;
        reader->doubtful_entry = entry;
    }
    if (doubt)
        count(&reader->doubtful, reader->place.line);
}

/* Skipping "!secret.example.com" beside ".example.com" would open what it was meant to close. */
static bool is_negation(const struct reader *reader, struct span word) {
    return span_starts_with(word, SPAN("!")) && !reader->type->check(span_skip(word, 1));
}

/* A line of several words is taken whole or not at all. Otherwise "except 10.0.0.5" would add the
 * address. */
static bool check_words(struct reader *reader, struct span line, struct mistake *mistake) {
    bool is_sound = true;
    for (struct span word; text_next_word(&line, &word);) {
        const char *problem = reader->type->check(word);
        if (problem && is_negation(reader, word))
            refuse(reader, word, "is a negation, which a list cannot have");
        else if (problem && !mistake->problem)
            *mistake = (struct mistake){reader->place.line, word, problem};
        is_sound &= !problem;
    }
    return is_sound;
}

static void read_words(struct reader *reader, struct span line, struct mistake *mistake) {
    bool has_hosts = reader->type->has_hosts;
    bool is_hosts_line = has_hosts && host_list_is_hosts_line(line);
    struct span rest = line, word;
    text_next_word(&rest, &word);
    bool needs_check = !is_hosts_line && (rest.length || span_starts_with(word, SPAN("!")));
    if (reader->type->check && needs_check && !check_words(reader, line, mistake))
        return;
    reader->has_other_form |= is_hosts_line;
    for (rest = line; !faults_are_full(reader->file->faults) && text_next_word(&rest, &word);) {
        if (is_hosts_line && host_list_is_filler(line, word))
            continue;
        add(reader, rule_for(reader, word), mistake);
        if (has_hosts)
            note_host(reader, word);
    }
}

static void read_line(struct reader *reader, struct span whole) {
    struct blocklist_line parsed = {.kind = BLOCKLIST_PLAIN};
    if (reader->type->has_hosts)
        parsed = blocklist_line_parse(whole, reader->is_adblock);
    if (parsed.kind == BLOCKLIST_UNUSABLE)
        count(&reader->unusable, reader->place.line);
    /* No entry has a "#", and hosts files put comments straight after a name. */
    struct span rest = whole, line = text_without_comment(span_cut(&rest, '#'));
    if (parsed.kind == BLOCKLIST_UNUSABLE || parsed.kind == BLOCKLIST_COMMENT || !line.length)
        return;

    struct mistake mistake = {0};
    if (parsed.kind == BLOCKLIST_NAMES)
        read_names(reader, parsed, &mistake);
    else
        read_words(reader, line, &mistake);
    if (rest.length && reader->type->has_hosts && blocklist_line_is_cosmetic(whole))
        count(&reader->cosmetic, reader->place.line);
    if (!mistake.problem)
        reader->good_count++;
    else if (reader->wrong_count++ < COUNT_OF(reader->mistakes))
        reader->mistakes[reader->wrong_count - 1] = mistake;
}

static struct place place_at(const struct reader *reader, unsigned line) {
    return (struct place){reader->file->path, line};
}

static void refuse_file(const struct reader *reader) {
    const struct list_file *file = reader->file;
    for (size_t i = 0; i < MIN(reader->wrong_count, COUNT_OF(reader->mistakes)); i++) {
        const struct mistake *mistake = &reader->mistakes[i];
        const char *reason = reader->is_markup ? "; the file is a web page, and not a list"
                                               : "; half or more of the file's lines are wrong";
        faults_add(file->faults, place_at(reader, mistake->line), "%s: %s %s%s", file->setting->key,
                   QUOTED(mistake->entry), mistake->problem, i ? "" : reason);
    }
    if (!reader->wrong_count)
        faults_add(file->faults, place_at(reader, reader->unusable.first_line),
                   "%s: no rule in this file is about a whole host; use the list's edition for DNS",
                   file->setting->key);
}

static void warn(const struct reader *reader) {
    const struct list_file *file = reader->file;
    const char *key = file->setting->key;
    for (size_t i = 0; i < MIN(reader->wrong_count, FILE_WARNING_LIMIT); i++) {
        const struct mistake *mistake = &reader->mistakes[i];
        warnings_add(file->warnings, place_at(reader, mistake->line), "%s: skipped, because %s %s",
                     key, QUOTED(mistake->entry), mistake->problem);
    }
    if (reader->wrong_count > FILE_WARNING_LIMIT)
        warnings_add(file->warnings, place_at(reader, 0), "%s: skipped %u wrong lines in all", key,
                     reader->wrong_count);
    if (reader->unusable.count)
        warnings_add(
            file->warnings, place_at(reader, reader->unusable.first_line),
            "%s: skipped, with every other rule that is not about a whole host (%u in all)", key,
            reader->unusable.count);
    if (reader->cosmetic.count)
        warnings_add(file->warnings, place_at(reader, reader->cosmetic.first_line),
                     "%s: the # starts a comment, so the whole host is listed (%u in all); if "
                     "these are Adblock rules, start the file with [Adblock Plus]",
                     key, reader->cosmetic.count);
    if (reader->doubtful.count)
        warnings_add(file->warnings, place_at(reader, reader->doubtful.first_line),
                     "%s: %s %s (%u in all)", key, QUOTED(reader->doubtful_entry), reader->doubt,
                     reader->doubtful.count);
    if (reader->has_bare_name && !reader->has_other_form && !file->covers_subdomains)
        warnings_add(file->advice, file->named_at,
                     "each name in %s matches that host alone; write .@ in place of @ to cover "
                     "subdomains too, as in %s = .@%s",
                     file->path, key, file->path);
}

static bool is_mostly_wrong(const struct reader *reader) {
    if (reader->wrong_count)
        return reader->is_markup || reader->wrong_count >= reader->good_count;
    return reader->unusable.count && !reader->good_count;
}

/* A failed download may leave a few words, each of which would pass for a host. */
static bool is_error_message(struct span text) {
    static const char *const phrases[] = {
        "not found",   "forbidden",   "unauthorized", "too many requests", "unavailable",
        "bad gateway", "bad request", "gateway time", "server error",      "access denied"};
    if (text.length > 200 || span_has(text, '.') || span_has(text, '#'))
        return false;
    for (; text.length; text = span_skip(text, 1))
        for (size_t i = 0; i < COUNT_OF(phrases); i++)
            if (span_equal_nocase(span_first(text, strlen(phrases[i])), span_of(phrases[i])))
                return true;
    return false;
}

void list_file_read(const struct list_file *file) {
    struct text_file text;
    int error = text_file_read(&text, file->path, FILE_LIMIT);
    if (error)
        faults_add(file->faults, file->named_at, "cannot read the list %s: %s%s", file->path,
                   text_file_problem(error),
                   error == ENOENT && file->may_be_cut ? "; write @\"FILE\" if the name has spaces"
                                                       : "");
    else if (is_error_message(text.unread))
        faults_add(file->faults, (struct place){.name = file->path},
                   "%s: the file holds a server's error message, and not a list",
                   file->setting->key);
    else if (!text.unread.length) /* as a failed download leaves it */
        warnings_add(file->warnings, (struct place){.name = file->path}, "%s: the file is empty",
                     file->setting->key);
    struct reader reader = {.file = file, .type = file->setting->type};
    survey(&reader, text);
    for (struct span line; !faults_are_full(file->faults) && text_file_next_line(&text, &line);) {
        reader.place = place_at(&reader, text.line);
        read_line(&reader, line);
    }
    if (is_mostly_wrong(&reader))
        refuse_file(&reader);
    else
        warn(&reader);
    buffer_free(&reader.scratch);
    text_file_free(&text);
}
