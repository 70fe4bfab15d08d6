/* cmocka, and what most unit tests need beside it. */
#ifndef TESTS_UNIT_TEST_H
#define TESTS_UNIT_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "core/macros.h"
#include "core/span.h"

/* Defines a test that has no fixture. */
#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_span(actual, expected_text)                                                         \
    do {                                                                                           \
        struct span found = (actual), wanted = span_of(expected_text);                             \
        if (!span_equal(found, wanted))                                                            \
            fail_msg("\"%.*s\" is not \"%.*s\"", SPAN_ARGS(found), SPAN_ARGS(wanted));             \
    } while (0)

/* For tables: says which row failed. */
#define assert_row(condition, row_name)                                                            \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_msg("%s is false for: %s", #condition, row_name);                                 \
    } while (0)

/* A number below `bound`, from a sequence that the first value of *seed fixes. */
static inline size_t random_below(uint64_t *seed, size_t bound) {
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return (size_t)(*seed >> 33) % bound;
}

#endif
