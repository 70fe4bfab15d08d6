#include "conf/host_list.h"

#include <stdio.h>

#include "http/url.h"
#include "tests/unit/test.h"

static const char *add(struct host_list **list, const char *text, unsigned line) {
    return host_list_add(list, &(struct rule){.text = span_of(text), .place = {"file", line}});
}

/* Asks as the proxy does, with the host of a parsed URL. */
static bool covers(const struct host_list *list, const char *authority, struct rule *rule) {
    struct buffer storage = {0};
    struct url url;
    assert_row(!url_parse_authority(span_of(authority), 80, &storage, &url), authority);
    bool found = host_list_find(list, url.host, rule);
    buffer_free(&storage);
    return found;
}

TEST(no_spelling_on_either_side_changes_the_answer) {
    static const struct {
        const char *entry, *inside, *outside;
    } rows[] = {
        {"example.com", "EXAMPLE.com.:8080", "www.example.com"},
        {"Example.COM.", "example.com", "example.com.au"},
        {".example.com", "example.com", "badexample.com"},
        {".example.com", "a.b.Example.com.", "com"},
        {"*.example.com", "example.com", "example.org"},
        {"*.EXAMPLE.com.", "a.example.com", "a-example.com"},
        {".com", "a.com", "com.a"},
        {"_srv.intranet", "_srv.intranet", "intranet"},
        {"192.0.2.1", "0300.0.2.1", "192.0.2.10"},
        {"192.0.2.1", "3221225985", "192.0.2.1.example"},
        {"192.0.2.1", "[::ffff:c000:201]", "[::c000:201]"},
        {"::FFFF:192.0.2.1", "192.0.2.1.", "192.0.2.2"},
        {"[2001:DB8:0::01]", "[2001:0db8::0:1]", "[2001:db8::2]"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct host_list *list = NULL;
        assert_row(!add(&list, rows[i].entry, 1), rows[i].entry);
        assert_true(host_list_finish(list));
        assert_row(covers(list, rows[i].inside, NULL), rows[i].inside);
        assert_row(!covers(list, rows[i].outside, NULL), rows[i].outside);
        host_list_free(list);
    }
}

TEST(a_match_names_the_most_specific_rule) {
    static const char *const entries[] = {"all", "a.test", "*.A.test", ".b.a.test", ".b.a.test"};
    struct host_list *list = NULL;
    for (unsigned i = 0; i < COUNT_OF(entries); i++)
        assert_null(add(&list, entries[i], i + 1));
    assert_true(host_list_finish(list));
    struct rule rule;
    assert_true(covers(list, "x.b.a.test", &rule));
    assert_span(rule.text, ".b.a.test");
    assert_string_equal(rule.place.name, "file");
    assert_int_equal(rule.place.line, 4);
    assert_true(covers(list, "x.a.test", &rule));
    assert_int_equal(rule.place.line, 3);
    assert_true(covers(list, "[::1]", &rule));
    assert_span(rule.text, "*");
    host_list_free(list);
}

TEST(entries_that_could_never_match_are_refused) {
    static const struct {
        const char *entry, *advice;
    } rows[] = {
        {"http://a.test/", "scheme"}, {"a.test:80", "port"},      {"10.0.0.0/8", "prefix"},
        {"ads*.test", "star"},        {"*a.test", "star"},        {"||a.test^", "Adblock"},
        {"b\xc3\xbc.test", "xn--"},   {"127.1", "four decimal"},  {"010.0.0.1", "leading zeros"},
        {"a..test", "not a host"},    {"..a.test", "not a host"}, {".", "not a host"},
        {"", "not a host"},           {"a.test;b", "not a host"},
    };
    struct host_list *list = NULL;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const char *problem = add(&list, rows[i].entry, 1);
        assert_row(problem && strstr(problem, rows[i].advice), rows[i].entry);
    }
    host_list_free(list);
}

TEST(names_may_be_as_long_as_in_urls) {
    char entry[300] = {0};
    for (size_t i = 0; i < 254; i++)
        entry[i] = i % 64 ? 'a' : '.';
    struct host_list *list = NULL;
    assert_null(add(&list, entry, 1));
    assert_true(host_list_finish(list));
    assert_true(covers(list, entry + 1, NULL));
    entry[254] = 'a';
    assert_non_null(strstr(add(&list, entry, 1), "253"));
    entry[64] = 'a';
    assert_non_null(strstr(add(&list, entry, 1), "63"));
    host_list_free(list);
}

TEST(a_large_list_has_each_entry_and_nothing_else) {
    enum { COUNT = 50000 };
    char name[40];
    struct host_list *list = NULL;
    for (unsigned i = 0; i < COUNT; i++) {
        snprintf(name, sizeof name, "%sh%u.test", i % 2 ? "." : "", i);
        assert_null(add(&list, name, i));
    }
    assert_true(host_list_finish(list));
    for (unsigned i = 0; i < 2 * COUNT; i++) {
        snprintf(name, sizeof name, "www.h%u.test", i);
        struct rule rule = {.place.line = i};
        assert_int_equal(host_list_find(list, span_of(name + 4), &rule), i < COUNT);
        assert_int_equal(rule.place.line, i);
        assert_int_equal(host_list_has(list, span_of(name)), i < COUNT && i % 2);
    }
    host_list_free(list);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_spelling_on_either_side_changes_the_answer),
        cmocka_unit_test(a_match_names_the_most_specific_rule),
        cmocka_unit_test(entries_that_could_never_match_are_refused),
        cmocka_unit_test(names_may_be_as_long_as_in_urls),
        cmocka_unit_test(a_large_list_has_each_entry_and_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
