#include "conf/user_list.h"

#include <errno.h>
#include <stdlib.h>

#include "conf/text_file.h"
#include "core/hash.h"

#define FILE_LIMIT (64 * MIB)

struct user_list {
    struct buffer users; /* an array of struct user, by name */
    char *text;          /* their names and hashes */
    size_t count;
};

static struct user *users_of(const struct user_list *list) {
    return (struct user *)(void *)list->users.data;
}

struct reader {
    struct user_list *list;
    char *room; /* in the list's text */
    struct warnings *warnings;
    unsigned warning_count;
    unsigned wrong_count; /* lines that name no user */
    struct place first_wrong;
    const char *first_problem;
};

static void skip_line(struct reader *reader, struct place place, const char *problem) {
    if (!reader->wrong_count++) {
        reader->first_wrong = place;
        reader->first_problem = problem;
    }
    if (reader->warning_count++ < FILE_WARNING_LIMIT)
        warnings_add(reader->warnings, place, "skipped, because %s", problem);
}

/* As for Apache, a third field is a remark. A user who cannot log in gets a NULL hash. */
static void read_line(struct reader *reader, struct span line, struct place place) {
    if (!span_has(line, ':')) {
        skip_line(reader, place, "this is not NAME:HASH, as htpasswd writes it");
        return;
    }
    struct user user = {.name = span_trim(span_cut(&line, ':')), .line = place.line};
    if (!user.name.length || user.name.length > USER_NAME_LIMIT) {
        skip_line(reader, place, "a user's name has from 1 to 255 bytes");
        return;
    }
    user.name = span_place(user.name, &reader->room);
    user.hash =
        span_place(span_trim(text_without_comment(span_cut(&line, ':'))), &reader->room).data;
    *reader->room++ = '\0'; /* there is room, for the colon was not copied */
    const char *problem = password_hash_classify(user.hash, &user.scheme);
    if (problem)
        user.hash = NULL;
    if (problem && reader->warning_count++ < FILE_WARNING_LIMIT)
        warnings_add(reader->warnings, place,
                     "%s cannot log in, because the password %s; set it again with htpasswd -B",
                     QUOTED(user.name), problem);
    buffer_add(&reader->list->users, (struct span){(const char *)&user, sizeof user});
}

static int by_name(const void *one, const void *other) {
    struct span a = ((const struct user *)one)->name, b = ((const struct user *)other)->name;
    if (a.length != b.length)
        return a.length < b.length ? -1 : 1;
    return memcmp(a.data, b.data, a.length);
}

static void sort(struct user_list *list, const char *path, struct faults *faults) {
    struct user *users = users_of(list);
    list->count = buffer_length(&list->users) / sizeof *users;
    if (list->count)
        qsort(users, list->count, sizeof *users, by_name);
    for (size_t i = 1; i < list->count && !faults_are_full(faults); i++)
        if (by_name(&users[i - 1], &users[i]) == 0)
            faults_add(faults, (struct place){path, MAX(users[i - 1].line, users[i].line)},
                       "%s is on line %u already; remove one of them", QUOTED(users[i].name),
                       MIN(users[i - 1].line, users[i].line));
}

/* They were needed only to find names that are given twice. */
static void drop_locked_users(struct user_list *list) {
    struct user *users = users_of(list);
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (users[i].hash)
            users[kept++] = users[i];
    list->count = kept;
}

static int read_users(struct reader *reader, const char *path) {
    struct user_list *list = reader->list;
    struct text_file file;
    int error = text_file_read(&file, path, FILE_LIMIT);
    reader->room = list->text = error ? NULL : malloc(buffer_length(&file.content) + 1);
    for (struct span line; list->text && text_file_next_line(&file, &line);)
        if (text_without_comment(line).length)
            read_line(reader, line, (struct place){path, file.line});
    text_file_free(&file);
    return !error && (!list->text || list->users.failed) ? ENOMEM : error;
}

static void finish(const struct reader *reader, const char *path, struct faults *faults) {
    sort(reader->list, path, faults);
    if (reader->wrong_count && reader->wrong_count >= reader->list->count)
        faults_add(faults, reader->first_wrong, "%s; half or more of the file's lines are wrong",
                   reader->first_problem);
    if (reader->warning_count > FILE_WARNING_LIMIT)
        warnings_add(reader->warnings, (struct place){.name = path},
                     "%u lines in all let nobody log in", reader->warning_count);
    drop_locked_users(reader->list);
}

struct user_list *user_list_load(const char *path, struct place named_at, struct faults *faults,
                                 struct warnings *warnings) {
    unsigned faults_before = faults->count;
    struct user_list *list = calloc(1, sizeof *list);
    struct reader reader = {.list = list, .warnings = warnings};
    int error = list ? read_users(&reader, path) : ENOMEM;
    if (error)
        faults_add(faults, named_at, "cannot read the users in %s: %s", path,
                   text_file_problem(error));
    else
        finish(&reader, path, faults);
    if (faults->count == faults_before)
        return list;
    user_list_free(list);
    return NULL;
}

void user_list_free(struct user_list *list) {
    if (!list)
        return;
    buffer_free(&list->users);
    free(list->text);
    free(list);
}

const struct user *user_list_find(const struct user_list *list, struct span name) {
    return list->count ? bsearch(&(struct user){.name = name}, users_of(list), list->count,
                                 sizeof(struct user), by_name)
                       : NULL;
}

const struct user *user_list_stand_in(const struct user_list *list, struct span name) {
    return list->count ? &users_of(list)[hash_bytes(name) % list->count] : NULL;
}
