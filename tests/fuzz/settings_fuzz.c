/* Configuration files and the files that they name. One is either loaded or refused with a reason,
 * its line endings make no difference, and what Larder writes of it loads the same.
 *
 * Input: the configuration, a form feed, and the content of every other file. This target is linked
 * with --wrap=open, so no name in it reaches the file system. */
#include <sys/mman.h>
#include <unistd.h>

#include "conf/load.h"
#include "tests/fuzz/fuzz.h"

static char *const environment[] = {"HOME=/home", NULL};
static const struct settings_source source = {.file = "/fuzz/larder.conf",
                                              .environment = environment};
static struct span configuration, other_file;

int __wrap_open(const char *path, int flags, ...);
int __wrap_open(const char *path, int flags, ...) {
    (void)flags;
    /* By its address, so that a list of the same name is another file. */
    struct span content = path == source.file ? configuration : other_file;
    int fd = memfd_create("fuzz", MFD_CLOEXEC);
    REQUIRE(pwrite(fd, content.data, content.length, 0) == (ssize_t)content.length);
    return fd;
}

/* Adds the settings to `out` if the text loads, and otherwise the faults. */
static bool load(struct span text, struct buffer *out) {
    configuration = text;
    struct settings *settings = settings_load(&source, out);
    REQUIRE(!settings == (buffer_length(out) > 0));
    if (!settings) {
        size_t lines = 0;
        for (struct span rest = buffer_span(out); rest.length; lines++)
            REQUIRE(!fuzz_has_any(span_cut(&rest, '\n'), SPAN("\0\r\x1b")));
        REQUIRE(lines <= FAULT_LIMIT + 1);
        return false;
    }
    REQUIRE(!fuzz_has_any(buffer_span(&settings->warnings.text), SPAN("\0\r\x1b")));
    REQUIRE(settings->listen.count && settings->threads && settings->cache_dir);
    REQUIRE(settings->max_object_size <= settings->cache_size);
    for (size_t i = 0; i < settings->admin_listen.count; i++)
        REQUIRE(settings->admin_token || address_is_loopback(&settings->admin_listen.items[i]));
    settings_write(settings, out);
    settings_free(settings);
    return true;
}

static void add_as_saved_on_windows(struct buffer *out, struct span text) {
    buffer_add_text(out, "\xef\xbb\xbf");
    while (text.length) {
        buffer_add(out, span_cut(&text, '\n'));
        buffer_add_text(out, "\r\n");
    }
}

FUZZ_TARGET(input) {
    struct span text = span_cut(&input, '\f');
    other_file = input;
    struct buffer result = {0}, other_text = {0}, again = {0};
    bool is_loaded = load(text, &result);
    if (!span_has(text, '\r')) {
        add_as_saved_on_windows(&other_text, text);
        REQUIRE(load(buffer_span(&other_text), &again) == is_loaded);
        REQUIRE(span_equal(buffer_span(&again), buffer_span(&result)));
    }
    if (is_loaded) {
        buffer_clear(&again);
        REQUIRE(load(buffer_span(&result), &again));
        REQUIRE(span_equal(buffer_span(&again), buffer_span(&result)));
    }
    buffer_free(&result);
    buffer_free(&other_text);
    buffer_free(&again);
}
