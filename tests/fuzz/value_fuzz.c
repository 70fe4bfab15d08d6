/* Field values: dates, ranges and lists. Dates are compared with the C library's calendar.
 *
 * Input: the length of a body in decimal, a newline, and a value. */
#include <time.h>

#include "http/date.h"
#include "http/range.h"
#include "http/value.h"
#include "tests/fuzz/fuzz.h"

#define YEAR_1000 INT64_C(-30610224000)
#define YEAR_10000 INT64_C(253402300800)

static void require_date_reads_back(int64_t seconds) {
    if (seconds < YEAR_1000 || seconds >= YEAR_10000)
        return;
    char expected[64];
    struct tm parts;
    REQUIRE(gmtime_r(&(time_t){seconds}, &parts));
    REQUIRE(strftime(expected, sizeof expected, "%a, %d %b %Y %H:%M:%S GMT", &parts));

    int64_t again;
    REQUIRE(http_date_parse(span_of(expected), FUZZ_WALL / SECOND, &again) && again == seconds);
    if (seconds < 0) /* Larder writes only the time of day */
        return;
    struct buffer written = {0};
    http_date_write(&written, seconds);
    REQUIRE(span_equal(buffer_span(&written), span_of(expected)));
    buffer_free(&written);
}

static void try_date(struct span value) {
    int64_t seconds;
    if (!http_date_parse(value, FUZZ_WALL / SECOND, &seconds))
        return;
    REQUIRE(seconds > -YEAR_10000 && seconds <= YEAR_10000);
    require_date_reads_back(seconds);
}

static void require_range_reads_back(const struct http_range *range, uint64_t length) {
    REQUIRE(range->start < range->end && range->end <= length);
    struct buffer written = {0};
    http_content_range_write(&written, range, length);
    struct span field = buffer_span(&written);
    span_cut(&field, ' ');
    struct http_range again;
    uint64_t length_again;
    REQUIRE(http_content_range_parse(span_cut(&field, '\r'), &again, &length_again));
    REQUIRE(again.start == range->start && again.end == range->end && length_again == length);
    buffer_free(&written);
}

static void try_ranges(struct span value, uint64_t length) {
    struct http_range ranges[HTTP_RANGE_LIMIT];
    size_t count;
    enum http_range_result result = http_range_parse(value, length, ranges, &count);
    if (result == HTTP_RANGE_SATISFIABLE) {
        REQUIRE(count > 0 && count <= HTTP_RANGE_LIMIT);
        uint64_t total = 0;
        for (size_t i = 0; i < count; i++) {
            require_range_reads_back(&ranges[i], length);
            total += ranges[i].end - ranges[i].start;
            REQUIRE(total <= length);
        }
    }
    if (length && http_range_is_whole(value))
        REQUIRE(count == 1 && ranges[0].start == 0 && ranges[0].end == length);
    if (http_content_range_parse(value, ranges, &length))
        require_range_reads_back(ranges, length);
}

/* The members come in order, only separators lie between them, and each is a list of one. */
static void try_list(struct span value, bool (*next)(struct span *, struct span *)) {
    const char *seen = value.data;
    for (struct span member; next(&value, &member); seen = member.data + member.length) {
        REQUIRE(member.length && member.data >= seen);
        for (; seen < member.data; seen++)
            REQUIRE(span_has(SPAN(", \t"), *seen));
        struct span alone = member, only;
        REQUIRE(next(&alone, &only) && span_equal(only, member) && !next(&alone, &only));
        REQUIRE(http_etag_weak_match(member, member));
        REQUIRE(http_etag_strong_match(member, member) != http_etag_is_weak(member));
        REQUIRE(!span_has(http_without_parameters(member), ';'));
        REQUIRE(http_unquote(member).length + 2 >= member.length);
    }
}

FUZZ_TARGET(input) {
    uint64_t number;
    if (!span_to_number(span_cut(&input, '\n'), &number))
        number = 1000;
    number = MIN(number, INT64_MAX);
    require_date_reads_back((int64_t)number);
    try_date(input);
    try_ranges(input, number);
    try_list(input, http_list_next);
    try_list(input, http_etag_next);
}
