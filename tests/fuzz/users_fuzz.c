/* htpasswd files. One is either loaded or refused with a reason. Once it is loaded, each line's
 * user is found under that name alone or is warned of, and none gets in with a password that the
 * file never hashed.
 *
 * Input: the file. */
#include <sys/mman.h>
#include <unistd.h>

#include "conf/text_file.h"
#include "proxy/access/password.h"
#include "tests/fuzz/fuzz.h"

static void require_found(const struct user_list *list, struct span line, unsigned number,
                          bool has_warned) {
    struct span name = span_trim(span_cut(&line, ':'));
    const struct user *user = user_list_find(list, name);
    if (has_warned && (!user || user->line != number))
        return;
    REQUIRE(user && user->line == number && span_equal(user->name, name));
    REQUIRE(name.length && name.length <= USER_NAME_LIMIT && user_list_stand_in(list, name));
    REQUIRE(span_starts_with(span_trim(line), span_of(user->hash)));
    REQUIRE(user_list_find(list, span_skip(name, 1)) != user);
    /* The others are libcrypt's to parse, and may take seconds. */
    if (user->scheme != PASSWORD_CRYPT && number <= 2)
        REQUIRE(password_check(user, user->hash) == PASSWORD_WRONG);
}

FUZZ_TARGET(input) {
    char path[32];
    int fd = memfd_create("users", MFD_CLOEXEC);
    REQUIRE(write(fd, input.data, input.length) == (ssize_t)input.length);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);

    struct buffer errors = {0};
    struct warnings warnings = {0};
    struct user_list *list =
        user_list_load(path, (struct place){0}, &(struct faults){.text = &errors}, &warnings);
    REQUIRE(!list == (buffer_length(&errors) > 0));
    REQUIRE(!fuzz_has_any(buffer_span(&errors), SPAN("\0\r\x1b")));
    REQUIRE(!fuzz_has_any(buffer_span(&warnings.text), SPAN("\0\r\x1b")));
    REQUIRE(warnings.count <= FILE_WARNING_LIMIT + 1);
    if (list) {
        struct text_file file;
        REQUIRE(text_file_read(&file, path, MIB) == 0);
        for (struct span line; text_file_next_line(&file, &line);)
            if (text_without_comment(line).length)
                require_found(list, line, file.line, warnings.count > 0);
        text_file_free(&file);
    }
    user_list_free(list);
    buffer_free(&errors);
    buffer_free(&warnings.text);
    close(fd);
}
