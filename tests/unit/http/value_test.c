/* The values of fields: dates, Cache-Control, ranges, lists, entity tags and escaping. */
#include <inttypes.h>
#include <time.h>

#include "core/escape.h"
#include "http/date.h"
#include "http/directives.h"
#include "http/parse.h"
#include "http/range.h"
#include "http/value.h"
#include "tests/unit/test.h"

#define YEAR_2026 1767225600
#define INVALID INT64_MIN

TEST(dates_are_read_in_their_formats_and_no_others) {
    static const struct {
        const char *text;
        int64_t seconds;
    } rows[] = {
        {"Sun, 06 Nov 1994 08:49:37 GMT", 784111777},
        {"Sunday, 06-Nov-94 08:49:37 GMT", 784111777},
        {"Sun Nov  6 08:49:37 1994", 784111777},
        {"sUN, 06 nOV 1994 08:49:37 gmt", 784111777},
        {"Wednesday, 01-Jan-76 00:00:00 GMT", 3345062400},
        {"Saturday, 01-Jan-77 00:00:00 GMT", 220924800},
        {"Wed, 31 Dec 1969 23:59:59 GMT", -1},
        {"Tue, 29 Feb 2000 00:00:00 GMT", 951782400},
        {"Mon, 29 Feb 2100 00:00:00 GMT", INVALID},
        {"Sun, 31 Nov 1994 08:49:37 GMT", INVALID},
        {"Sun, 00 Nov 1994 08:49:37 GMT", INVALID},
        {"Sun, 06 Nov 1994 24:00:00 GMT", INVALID},
        {"Sun, 06 Nov 1994 08:49:37 UTC", INVALID},
        {"Sun, 06 Nov 1994 8:49:37 GMT", INVALID},
        {"Sun, 06 Nov 94 08:49:37 GMT", INVALID},
        {"Sun, 06-Nov-1994 08:49:37 GMT", INVALID},
        {"Sunday, 06-Nov-1994 08:49:37 GMT", INVALID},
        {"Sun, 06-Nov-94 08:49:37 GMT", INVALID},
        {"Sunday, 06 Nov 1994 08:49:37 GMT", INVALID},
        {"Sunday Nov  6 08:49:37 1994", INVALID},
        {"Sun, 06 bbb 1994 08:49:37 GMT", INVALID},
        {"Sun, 06 Nov 1994 08:49:37 GMT, x", INVALID},
        {"0", INVALID},
        {"", INVALID},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        int64_t seconds;
        bool valid = http_date_parse(span_of(rows[i].text), YEAR_2026, &seconds);
        assert_row((valid ? seconds : INVALID) == rows[i].seconds, rows[i].text);
    }
}

TEST(dates_agree_with_the_c_library_and_parse_back) {
    uint64_t seed = 5;
    struct buffer out = {0};
    for (int round = 0; round < 20000; round++) {
        time_t moment = (time_t)random_below(&seed, round % 2 ? 50000 : 2900000) * 86400;
        moment += (time_t)random_below(&seed, 86400);
        char expected[40];
        struct tm parts;
        strftime(expected, sizeof expected, "%a, %d %b %Y %T GMT", gmtime_r(&moment, &parts));
        buffer_clear(&out);
        http_date_write(&out, moment);
        assert_string_equal(buffer_text(&out), expected);
        int64_t seconds;
        assert_true(http_date_parse(buffer_span(&out), 0, &seconds) && seconds == moment);
    }
    buffer_free(&out);
}

static struct http_directives directives_of(const char *fields) {
    struct buffer text = {0};
    struct http_directives directives;
    buffer_printf(&text, "HTTP/1.1 200 OK\r\n%s\r\n", fields);
    struct http_head *head = http_parse_stored(buffer_span(&text));
    assert_non_null(head);
    http_directives_read(head, &directives);
    http_head_release(head);
    buffer_free(&text);
    return directives;
}

#define CONTROL "Cache-Control: "

TEST(max_age_is_zero_when_in_doubt) {
    static const struct {
        const char *fields;
        int64_t max_age;
    } rows[] = {
        {CONTROL "MAX-AGE=060", MINUTE},
        {CONTROL "a,, max-age=\"60\" ,b=c", MINUTE},
        {CONTROL "max-age=60\r\n" CONTROL "max-age=60", MINUTE},
        {CONTROL "a=\"\\\", max-age=1\", max-age=60", MINUTE},
        {CONTROL "max-age=99999999999999999999999", HTTP_LONGEST_DELTA},
        {CONTROL "max-age=60, max-age=61, max-age=60", 0},
        {CONTROL "max-age=-1", 0},
        {CONTROL "max-age=1.5", 0},
        {CONTROL "max-age='60'", 0},
        {CONTROL "max-age =60", 0},
        {CONTROL "max-age= 60", 0},
        {CONTROL "max-age", 0},
        {CONTROL "a=\"max-age=60\"", HTTP_ABSENT},
        {CONTROL "s-maxage=60", HTTP_ABSENT},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_row(directives_of(rows[i].fields).max_age == rows[i].max_age, rows[i].fields);
}

TEST(private_is_heeded_even_when_garbled) {
    static const struct {
        const char *fields;
        bool private;
    } rows[] = {
        {CONTROL "Private", true},
        {CONTROL "private=\"a, b\"", true},
        {CONTROL "max-age=60; private", true},
        {CONTROL "max-age=\"60\"; private", true},
        {CONTROL "max-age=60 private", true},
        {CONTROL "a=\"b, private", true},
        {CONTROL "a=\"b, private\"", false},
        {CONTROL "a=private", false},
        {CONTROL "not-private", false},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_row(directives_of(rows[i].fields).private == rows[i].private, rows[i].fields);
}

TEST(every_directive_is_known) {
    struct http_directives all = directives_of(
        CONTROL "no-store, no-cache, public, must-revalidate, proxy-revalidate, must-understand, "
                "immutable, only-if-cached, s-maxage=1, min-fresh=2, max-stale=3, "
                "stale-while-revalidate=4, stale-if-error=5");
    assert_true(all.no_store && all.no_cache && all.public && all.must_revalidate &&
                all.proxy_revalidate && all.must_understand && all.immutable && all.only_if_cached);
    assert_true(all.s_maxage == 1000 && all.min_fresh == 2000 && all.max_stale == 3000 &&
                all.stale_while_revalidate == 4000 && all.stale_if_error == 5000);
    assert_int_equal(directives_of(CONTROL "max-stale").max_stale, HTTP_LONGEST_DELTA);
    assert_true(directives_of("Pragma: no-cache").no_cache);
    assert_false(directives_of("Pragma: no-cache\r\n" CONTROL "public").no_cache);
}

/* The ranges as "start-end ", or the result. */
static const char *ranges_of(struct span value, uint64_t length, struct buffer *out) {
    struct http_range ranges[HTTP_RANGE_LIMIT];
    size_t count;
    enum http_range_result result = http_range_parse(value, length, ranges, &count);
    if (result != HTTP_RANGE_SATISFIABLE)
        return result == HTTP_RANGE_IGNORED ? "ignored" : "unsatisfiable";
    buffer_clear(out);
    for (size_t i = 0; i < count; i++)
        buffer_printf(out, "%" PRIu64 "-%" PRIu64 " ", ranges[i].start, ranges[i].end);
    return buffer_text(out);
}

TEST(ranges_apply_to_a_body) {
    static const char *const rows[][2] = {
        {"bytes=0-0", "0-1 "},
        {"Bytes=90-", "90-100 "},
        {"bytes=-10", "90-100 "},
        {"bytes=-1000", "0-100 "},
        {"bytes=99-99999999999999999999999", "99-100 "},
        {"bytes=50-59, ,0-9,200-", "50-60 0-10 "},
        {"bytes=100-", "unsatisfiable"},
        {"bytes=-0", "unsatisfiable"},
        {"bytes=0-,0-", "ignored"},
        {"bytes=5-4", "ignored"},
        {"bytes=0-1,x", "ignored"},
        {"bytes=-", "ignored"},
        {"bytes=5", "ignored"},
        {"bytes=1-2-3", "ignored"},
        {"bytes=", "ignored"},
        {"lines=0-1", "ignored"},
    };
    struct buffer out = {0}, many = {0};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_row(strcmp(ranges_of(span_of(rows[i][0]), 100, &out), rows[i][1]) == 0, rows[i][0]);
    assert_string_equal(ranges_of(SPAN("bytes=0-"), 0, &out), "ignored");

    buffer_add_text(&many, "bytes=");
    for (int i = 0; i < HTTP_RANGE_LIMIT; i++)
        buffer_add_text(&many, "0-0,");
    assert_int_equal(strlen(ranges_of(buffer_span(&many), MIB, &out)), 4 * HTTP_RANGE_LIMIT);
    buffer_add_text(&many, "0-0");
    assert_string_equal(ranges_of(buffer_span(&many), MIB, &out), "ignored");
    buffer_free(&out);
    buffer_free(&many);
}

TEST(content_ranges_are_read_and_written) {
    static const char *const invalid[] = {"bytes */100",
                                          "bytes 0-9/*",
                                          "bytes 9-0/100",
                                          "bytes 0-100/100",
                                          "bytes 0-9",
                                          "lines 0-9/100",
                                          "bytes 0-9/99999999999999999999"};
    struct http_range range;
    uint64_t length;
    for (size_t i = 0; i < COUNT_OF(invalid); i++)
        assert_row(!http_content_range_parse(span_of(invalid[i]), &range, &length), invalid[i]);
    assert_true(http_content_range_parse(SPAN("bytes 10-99/100"), &range, &length));
    assert_true(range.start == 10 && range.end == 100 && length == 100);
    struct buffer out = {0};
    http_content_range_write(&out, &range, length);
    http_content_range_write(&out, NULL, length);
    assert_string_equal(buffer_text(&out),
                        "Content-Range: bytes 10-99/100\r\nContent-Range: bytes */100\r\n");
    buffer_free(&out);
}

TEST(lists_and_entity_tags) {
    struct span list = SPAN(" , a=\"b,\\\"c\" ,d, \"\\"), member;
    static const char *const members[] = {"a=\"b,\\\"c\"", "d", "\"\\"};
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        assert_true(http_list_next(&list, &member));
        assert_span(member, members[i]);
    }
    assert_false(http_list_next(&list, &member));

    struct span strong = SPAN("\"a,\\\""), weak = SPAN("W/\"a,\\\""), none = {0};
    list = SPAN("\"a,\\\", \"b\"");
    assert_true(http_etag_next(&list, &member) && http_etag_strong_match(member, strong));
    assert_true(http_etag_weak_match(weak, strong) && http_etag_weak_match(strong, weak));
    assert_false(http_etag_strong_match(weak, weak) || http_etag_strong_match(strong, weak));
    assert_false(http_etag_weak_match(none, none) || http_etag_strong_match(none, none));
    assert_span(http_without_parameters(SPAN("text/html ; a=b")), "text/html");
}

TEST(escaped_text_stays_text) {
    struct buffer out = {0};
    escape_html(&out, SPAN("<a b=\"'\">&"));
    assert_string_equal(buffer_text(&out), "&#60;a b=&#34;&#39;&#34;&#62;&#38;");
    buffer_clear(&out);
    escape_percent(&out, SPAN("a b\r\n\0\xff%c"), SPAN(" "));
    assert_string_equal(buffer_text(&out), "a%20b%0D%0A%00%FF%c");
    buffer_clear(&out);
    unescape_percent(&out, SPAN("%2f%2541+%zz%41%4"));
    unescape_percent(&out, SPAN("%42"));
    assert_string_equal(buffer_text(&out), "/%41+%zzA%4B");
    buffer_free(&out);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dates_are_read_in_their_formats_and_no_others),
        cmocka_unit_test(dates_agree_with_the_c_library_and_parse_back),
        cmocka_unit_test(max_age_is_zero_when_in_doubt),
        cmocka_unit_test(private_is_heeded_even_when_garbled),
        cmocka_unit_test(every_directive_is_known),
        cmocka_unit_test(ranges_apply_to_a_body),
        cmocka_unit_test(content_ranges_are_read_and_written),
        cmocka_unit_test(lists_and_entity_tags),
        cmocka_unit_test(escaped_text_stays_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
