#include "core/buffer.h"
#include "http/body.h"
#include "tests/unit/test.h"

enum outcome { ENDED, UNFINISHED, BROKEN };

struct decoded {
    enum outcome outcome;
    struct buffer content;
    size_t used;
};

static const struct http_head chunked_request = {.framing = HTTP_CHUNKED};
static const struct http_head chunked_response = {.framing = HTTP_CHUNKED, .status = 200};

/* Feeds `wire` in reads of at most `longest` bytes: all that long, or at random with a seed. */
static struct decoded decode(const struct http_head *head, struct span wire, size_t longest,
                             uint64_t *seed) {
    struct decoded result = {0};
    struct http_body body;
    struct buffer read = {0};
    assert_true(http_body_begin(&body, head));
    bool sound = true;
    while (sound && result.used < wire.length && !http_body_ended(&body)) {
        buffer_clear(&read);
        buffer_add(&read, span_first(span_skip(wire, result.used),
                                     seed ? 1 + random_below(seed, longest) : longest));
        size_t used;
        struct span content;
        sound = http_body_decode(&body, read.data, buffer_length(&read), &used, &content);
        assert_true(!sound || used == buffer_length(&read) || http_body_ended(&body));
        buffer_add(&result.content, content);
        result.used += used;
    }
    result.outcome = !sound ? BROKEN : http_body_close(&body) ? ENDED : UNFINISHED;
    http_body_free(&body);
    buffer_free(&read);
    return result;
}

static enum outcome outcome_of(const struct http_head *head, struct span wire) {
    struct decoded whole = decode(head, wire, SIZE_MAX, NULL), slow = decode(head, wire, 1, NULL);
    assert_int_equal(whole.outcome, slow.outcome);
    buffer_free(&whole.content);
    buffer_free(&slow.content);
    return whole.outcome;
}

TEST(good_chunks_give_their_content_and_leave_what_follows) {
    static const char *const rows[] = {
        "5\r\nhello\r\n0\r\n\r\n",
        "2\r\nhe\r\n003\r\nllo\r\n000\r\n\r\n",
        "5;name=value\r\nhello\r\n0;last\r\n\r\n",
        "5;name=\"a b\"\r\nhello\r\n0\r\n\r\n",
        "5\r\nhello\r\n0\r\nDigest: x\r\nConnection: close\r\n\r\n",
        "5\r\nhello\r\n0\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n",
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct buffer wire = {0};
        buffer_printf(&wire, "%sGET / HTTP/1.1\r\n", rows[i]);
        for (size_t longest = 1; longest <= buffer_length(&wire); longest++) {
            struct decoded result = decode(&chunked_request, buffer_span(&wire), longest, NULL);
            assert_row(result.outcome == ENDED && result.used == strlen(rows[i]), rows[i]);
            assert_span(buffer_span(&result.content), "hello");
            buffer_free(&result.content);
        }
        for (size_t cut = 0; cut < strlen(rows[i]); cut++)
            assert_row(outcome_of(&chunked_response, (struct span){rows[i], cut}) == UNFINISHED,
                       rows[i]);
        buffer_free(&wire);
    }
}

TEST(bad_chunks_are_refused) {
    static const char *const rows[] = {
        "1\nx\r\n0\r\n\r\n",
        "1\rXx\r\n0\r\n\r\n",
        "1\r\nx\n0\r\n\r\n",
        "1\r\nxAB0\r\n\r\n",
        "1\r\nx0\r\n\r\n",
        "1;a\nb\r\nx\r\n0\r\n\r\n",
        "1;a=\"\n\"\r\nx\r\n0\r\n\r\n",
        "1;a=\"\r\n\"\r\nx\r\n0\r\n\r\n",
        "\r\n1\r\nx\r\n0\r\n\r\n",
        " 1\r\nx\r\n0\r\n\r\n",
        "-1\r\nx\r\n0\r\n\r\n",
        "0x1\r\nx\r\n0\r\n\r\n",
        "1 1\r\nx\r\n0\r\n\r\n",
        "10000000000000001\r\nx\r\n0\r\n\r\n",
        "0\r\nA: b\rc\r\n\r\n",
        "0\r\n\r\r\n",
        "0\n\r\n",
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        assert_row(outcome_of(&chunked_request, span_of(rows[i])) == BROKEN, rows[i]);
        assert_row(outcome_of(&chunked_response, span_of(rows[i])) == BROKEN, rows[i]);
    }
}

TEST(only_a_response_may_have_untidy_chunks) {
    static const char *const rows[] = {
        "1 \r\nx\r\n0\r\n\r\n",       "1\t; a = \"b\\\";\" ;c\r\nx\r\n0 \r\n\r\n",
        "1\r\nx\r\n0\r\n\n",          "1\r\nx\r\n0\r\nA: b\n\r\n",
        "1\r\nx\r\n0\r\nA: b\r\n\n",  "1\r\nx\r\n0\r\nA: b\r\n c\r\n\r\n",
        "1\r\nx\r\n0\r\n: b\r\n\r\n", "1\r\nx\r\n0\r\nGET / HTTP/1.1\r\n\r\n",
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        assert_row(outcome_of(&chunked_request, span_of(rows[i])) == BROKEN, rows[i]);
        struct decoded result = decode(&chunked_response, span_of(rows[i]), 1, NULL);
        assert_row(result.outcome == ENDED && result.used == strlen(rows[i]), rows[i]);
        assert_span(buffer_span(&result.content), "x");
        buffer_free(&result.content);
    }
}

TEST(endless_framing_is_cut_off) {
    static const char *const rows[][2] = {
        {"", "0"}, {"1;", "a"}, {"0\r\nA: ", "b"}, {"0\r\n", "A: b\r\n"}};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct buffer wire = {0};
        for (buffer_add_text(&wire, rows[i][0]); buffer_length(&wire) < 65 * KIB;)
            buffer_add_text(&wire, rows[i][1]);
        assert_row(outcome_of(&chunked_request, buffer_span(&wire)) == BROKEN, rows[i][0]);
        assert_row(outcome_of(&chunked_response, buffer_span(&wire)) == BROKEN, rows[i][0]);
        buffer_free(&wire);
    }
}

TEST(plain_bodies_end_by_length_or_by_close) {
    static const struct http_head five = {.framing = HTTP_BY_LENGTH, .content_length = 5};
    static const struct http_head until_close = {.framing = HTTP_UNTIL_CLOSE};
    struct decoded result = decode(&five, SPAN("helloGET"), 3, NULL);
    assert_span(buffer_span(&result.content), "hello");
    assert_true(result.outcome == ENDED && result.used == 5);
    buffer_free(&result.content);
    assert_int_equal(outcome_of(&five, SPAN("hell")), UNFINISHED);
    assert_int_equal(outcome_of(&five, SPAN("")), UNFINISHED);
    assert_int_equal(outcome_of(&until_close, SPAN("hell")), ENDED);
}

static void make_chunks(uint64_t *seed, struct buffer *wire, struct buffer *content) {
    static const char bytes[] = "\r\n\r\n0; :a\0\xff";
    for (size_t chunks = random_below(seed, 5); chunks; chunks--) {
        size_t size = 1 + random_below(seed, 40), start = buffer_length(content);
        for (size_t i = 0; i < size; i++)
            buffer_add_byte(content, bytes[random_below(seed, sizeof bytes)]);
        buffer_printf(wire, random_below(seed, 4) ? "%zx\r\n" : "%04zX;a=b\r\n", size);
        buffer_add(wire, span_skip(buffer_span(content), start));
        buffer_add_text(wire, "\r\n");
    }
    buffer_add_text(wire, random_below(seed, 2) ? "0\r\n\r\n" : "0\r\nA: b\r\n\r\n");
}

/* Every other body has one byte changed, and must then fare alike in one read and in many. What
 * llhttp accepts in a request must mean the same in a response. */
TEST(chunks_decode_the_same_however_they_are_split) {
    uint64_t seed = 1;
    for (int round = 0; round < 4000; round++) {
        struct buffer wire = {0}, content = {0};
        make_chunks(&seed, &wire, &content);
        if (round % 2)
            wire.data[random_below(&seed, wire.end)] = "\r\n 0;:f"[random_below(&seed, 8)];
        struct decoded whole = decode(&chunked_response, buffer_span(&wire), SIZE_MAX, NULL);
        struct decoded split = decode(&chunked_response, buffer_span(&wire), 20, &seed);
        assert_int_equal(whole.outcome, split.outcome);
        struct decoded strict = decode(&chunked_request, buffer_span(&wire), 20, &seed);
        assert_true(round % 2 || strict.outcome == ENDED);
        if (strict.outcome == ENDED)
            assert_true(whole.outcome == ENDED && whole.used == strict.used &&
                        span_equal(buffer_span(&whole.content), buffer_span(&strict.content)));
        buffer_free(&strict.content);
        if (whole.outcome != BROKEN) {
            assert_int_equal(whole.used, split.used);
            assert_true(span_equal(buffer_span(&whole.content), buffer_span(&split.content)));
        }
        assert_true(round % 2 || (whole.outcome == ENDED &&
                                  span_equal(buffer_span(&whole.content), buffer_span(&content))));
        buffer_free(&whole.content);
        buffer_free(&split.content);
        buffer_free(&wire);
        buffer_free(&content);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(good_chunks_give_their_content_and_leave_what_follows),
        cmocka_unit_test(bad_chunks_are_refused),
        cmocka_unit_test(only_a_response_may_have_untidy_chunks),
        cmocka_unit_test(endless_framing_is_cut_off),
        cmocka_unit_test(plain_bodies_end_by_length_or_by_close),
        cmocka_unit_test(chunks_decode_the_same_however_they_are_split),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
