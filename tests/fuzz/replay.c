/* Stands in for libFuzzer: gives a target each input of its corpus, and reports in TAP. The corpus
 * of NAME_fuzz is corpus/NAME.txt, which has one percent-encoded input a line. */
#include <errno.h>

#include "core/escape.h"
#include "tests/fuzz/fuzz.h"

int main(void) {
    struct span name = span_of(program_invocation_short_name);
    name.length -= strlen("_fuzz");
    struct buffer path = {0}, input = {0};
    buffer_printf(&path, SOURCE_TOP "/tests/fuzz/corpus/%.*s.txt", SPAN_ARGS(name));
    FILE *corpus = fopen(buffer_text(&path), "re");
    REQUIRE(corpus);

    char *line = NULL;
    size_t capacity = 0, count = 0;
    for (ssize_t length; (length = getline(&line, &capacity, corpus)) > 0; count++) {
        buffer_clear(&input);
        unescape_percent(&input, (struct span){line, (size_t)length - 1});
        char *copy = fuzz_copy(buffer_span(&input));
        LLVMFuzzerTestOneInput((const uint8_t *)copy, buffer_length(&input));
        free(copy);
    }
    REQUIRE(count > 0);
    printf("1..1\nok 1 - %zu inputs\n", count);

    free(line);
    fclose(corpus);
    buffer_free(&input);
    buffer_free(&path);
    return 0;
}
