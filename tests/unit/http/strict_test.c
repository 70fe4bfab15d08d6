/* What depends on the build and the version of llhttp. */
#include <llhttp.h>
#include <stdlib.h>

#include "http/strict.h"
#include "tests/unit/test.h"

TEST(llhttp_is_built_strict) {
    assert_true(http_strict_self_test());
}

static bool accepts(const char *text) {
    char *wire = strdup(text);
    struct http_chunks *chunks = http_chunks_new();
    size_t used, content_length;
    enum http_chunks_result result =
        http_chunks_decode(chunks, wire, strlen(text), &used, &content_length);
    free(chunks);
    free(wire);
    return result == HTTP_CHUNKS_END;
}

TEST(several_extensions_in_a_request_need_llhttp_9) {
    assert_true(accepts("1;a=b\r\nx\r\n0\r\n\r\n"));
    assert_int_equal(accepts("1;a=b;c=d\r\nx\r\n0\r\n\r\n"), LLHTTP_VERSION_MAJOR >= 9);
}

TEST(a_length_in_the_trailers_frames_nothing) {
    assert_int_equal(accepts("0\r\nContent-Length: 5\r\n\r\n"), LLHTTP_VERSION_MAJOR < 9);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(llhttp_is_built_strict),
        cmocka_unit_test(several_extensions_in_a_request_need_llhttp_9),
        cmocka_unit_test(a_length_in_the_trailers_frames_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
