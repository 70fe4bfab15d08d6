#include "conf/user_list.h"

#include <errno.h>
#include <stdlib.h>

#include "conf/text_file.h"
#include "core/hash.h"

#define FILE_LIMIT (64 * MIB)
/* The most that htpasswd allows, at which one check takes about ten seconds. */
#define BCRYPT_COST_LIMIT 17
#define ROUNDS_LIMIT 10000000

struct user_list {
    struct buffer users; /* an array of struct user, by name */
    char *text;          /* their names and hashes */
    size_t count;
};

static struct user *users_of(const struct user_list *list) {
    return (struct user *)(void *)list->users.data;
}

static bool is_encoded(struct span text, size_t length, struct span signs) {
    for (size_t i = 0; i < text.length; i++) {
        char c = text.data[i];
        if (!ascii_is_letter(c) && !ascii_is_digit(c) && !span_has(signs, c))
            return false;
    }
    return text.length == length;
}

static bool is_salt_and_digest(struct span rest, size_t salt_limit, size_t length) {
    struct span salt = span_cut(&rest, '$');
    return salt.length <= salt_limit && is_encoded(rest, length, SPAN("./"));
}

static bool is_bcrypt(struct span rest) {
    uint64_t cost;
    struct span digits = span_cut(&rest, '$');
    return digits.length == 2 && span_to_number(digits, &cost) && cost >= 4 &&
           cost <= BCRYPT_COST_LIMIT && is_encoded(rest, 53, SPAN("./"));
}

static bool is_sha_crypt(struct span rest, size_t length) {
    uint64_t rounds = 1000;
    if (span_starts_with(rest, SPAN("rounds=")) &&
        !span_to_number(span_skip(span_cut(&rest, '$'), SPAN("rounds=").length), &rounds))
        return false;
    return rounds >= 1000 && rounds <= ROUNDS_LIMIT && is_salt_and_digest(rest, 16, length);
}

/* NULL, or what is wrong with the hash. */
static const char *classify(struct span hash, enum password_scheme *scheme) {
    struct span rest = span_skip(hash, 1);
    struct span id = span_starts_with(hash, SPAN("$")) ? span_cut(&rest, '$') : SPAN("");
    bool is_whole;
    *scheme = PASSWORD_CRYPT;
    if (span_starts_with(hash, SPAN("{SHA}"))) {
        *scheme = PASSWORD_SHA1;
        is_whole = is_encoded(span_skip(hash, 5), 28, SPAN("+/="));
    } else if (span_equal(id, SPAN("apr1"))) {
        *scheme = PASSWORD_APR1;
        is_whole = is_salt_and_digest(rest, 8, 22);
    } else if (id.length == 2 && id.data[0] == '2' && span_has(SPAN("aby"), id.data[1])) {
        is_whole = is_bcrypt(rest);
    } else if (span_equal(id, SPAN("5")) || span_equal(id, SPAN("6"))) {
        is_whole = is_sha_crypt(rest, id.data[0] == '5' ? 43 : 86);
    } else {
        return "is not hashed with bcrypt, apr1, SHA-256, SHA-512 or {SHA}";
    }
    return is_whole && hash.length <= USER_HASH_LIMIT
               ? NULL
               : "has a hash that is damaged, or too costly to check";
}

/* As for Apache, a third field is a remark. */
static void read_line(struct user_list *list, struct span line, struct place place, char **room,
                      struct faults *faults) {
    if (!span_has(line, ':')) {
        faults_add(faults, place, "this is not NAME:HASH, as htpasswd writes it");
        return;
    }
    struct user user = {.name = span_trim(span_cut(&line, ':')), .line = place.line};
    struct span hash = span_trim(text_without_comment(span_cut(&line, ':')));
    const char *problem = classify(hash, &user.scheme);
    if (!user.name.length || user.name.length > USER_NAME_LIMIT) {
        faults_add(faults, place, "a user's name has from 1 to %d bytes", USER_NAME_LIMIT);
    } else if (problem) {
        faults_add(faults, place, "the password of %s %s; set it again with htpasswd -B",
                   QUOTED(user.name), problem);
    } else {
        user.name = span_place(user.name, room);
        user.hash = span_place(hash, room).data;
        *(*room)++ = '\0'; /* there is room, for the colon was not copied */
        buffer_add(&list->users, (struct span){(const char *)&user, sizeof user});
    }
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

static int read_users(struct user_list *list, const char *path, struct faults *faults) {
    struct text_file file;
    int error = text_file_read(&file, path, FILE_LIMIT);
    char *room = list->text = error ? NULL : malloc(buffer_length(&file.content) + 1);
    for (struct span line; room && !faults_are_full(faults) && text_file_next_line(&file, &line);)
        if (text_without_comment(line).length)
            read_line(list, line, (struct place){path, file.line}, &room, faults);
    text_file_free(&file);
    return !error && (!room || list->users.failed) ? ENOMEM : error;
}

struct user_list *user_list_load(const char *path, struct place named_at, struct faults *faults) {
    unsigned faults_before = faults->count;
    struct user_list *list = calloc(1, sizeof *list);
    int error = list ? read_users(list, path, faults) : ENOMEM;
    if (error)
        faults_add(faults, named_at, "cannot read the users in %s: %s", path,
                   text_file_problem(error));
    else
        sort(list, path, faults);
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
