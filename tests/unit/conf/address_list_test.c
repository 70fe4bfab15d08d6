#include "conf/address_list.h"

#include <stdio.h>

#include "tests/unit/test.h"

static const char *add(struct address_list **list, const char *text, unsigned line) {
    return address_list_add(list, &(struct rule){.text = span_of(text), .place = {"file", line}});
}

static bool find(const struct address_list *list, const char *text, struct rule *rule) {
    struct address address;
    assert_true(address_parse(span_of(text), &address));
    return address_list_find(list, &address, rule);
}

TEST(each_form_covers_its_addresses_and_no_others) {
    static const struct {
        const char *entry, *inside, *outside;
    } rows[] = {
        {"10.1.2.3", "10.1.2.3", "10.1.2.4"},
        {"10.1.2.3", "::ffff:10.1.2.3", "a01:203::"},
        {"172.16.0.0/12", "172.31.255.255", "172.32.0.0"},
        {"172.16.0.0/12", "172.16.0.0", "172.15.255.255"},
        {"192.168.1.77/24", "192.168.1.1", "192.168.2.1"},
        {"10.0.0.0/255.255.254.0", "10.0.1.255", "10.0.2.0"},
        {"10.0.0.5-10.0.1.9", "10.0.0.200", "10.0.1.10"},
        {"::ffff:10.0.0.0/104", "10.9.9.9", "11.0.0.0"},
        {"10.0.1.9-10.0.2.9/24", "10.0.1.0", "10.0.3.0"},
        {"fd00:1::-fd00:2::/32", "fd00:2:ffff::", "fd00:3::"},
        {"ipv4", "255.255.255.255", "::"},
        {"IPv6", "::", "255.255.255.255"},
        {"FC00::/7", "fdff::1", "fe00::"},
        {"[::1]", "::1", "::2"},
        {"0.0.0.0/0", "255.255.255.255", "::"},
        {"::/0", "ffff::1", "::ffff:1.2.3.4"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct address_list *list = NULL;
        assert_row(!add(&list, rows[i].entry, 1), rows[i].entry);
        address_list_finish(list);
        assert_row(find(list, rows[i].inside, NULL), rows[i].entry);
        assert_row(!find(list, rows[i].outside, NULL), rows[i].entry);
        address_list_free(list);
    }
}

TEST(all_has_both_families_and_none_has_nothing) {
    struct address_list *list = NULL;
    assert_false(find(list, "::1", NULL));
    assert_null(add(&list, "none", 1));
    address_list_finish(list);
    assert_false(find(list, "::1", NULL));
    assert_null(add(&list, "ALL", 2));
    address_list_finish(list);
    assert_true(find(list, "0.0.0.0", NULL) && find(list, "ffff::", NULL));
    assert_false(address_list_has(list, &(struct address){0}));
    address_list_free(list);
}

TEST(bad_entries_are_refused) {
    static const char *const bad[] = {
        "",
        "example.com",
        "10.0.0",
        "010.0.0.1",
        "10.0.0.0/33",
        "::/129",
        "10.0.0.0/",
        "10.0.0.0/-1",
        "1.0.0.0/255.0.255.0",
        "1.1.1.2-1.1.1.1",
        "1.1.1.1-::1",
        "1.1.1.1-",
        "1.1.1.1:80",
        "::ffff:1.0.0.0/8",
    };
    struct address_list *list = NULL;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_row(add(&list, bad[i], 1), bad[i]);
    address_list_free(list);
}

TEST(overlapping_ranges_agree_with_a_plain_search) {
    uint64_t seed = 7;
    for (int round = 0; round < 200; round++) {
        size_t first[12], last[12];
        char entries[12][40], text[20];
        struct address_list *list = NULL;
        for (unsigned i = 0; i < COUNT_OF(entries); i++) {
            first[i] = random_below(&seed, 200);
            last[i] = first[i] + random_below(&seed, 50);
            snprintf(entries[i], sizeof entries[i], "10.0.0.%zu-10.0.0.%zu", first[i], last[i]);
            assert_null(add(&list, entries[i], i));
        }
        address_list_finish(list);
        for (size_t n = 0; n < 256; n++) {
            bool covered = false;
            for (size_t i = 0; i < COUNT_OF(entries); i++)
                covered |= first[i] <= n && n <= last[i];
            struct rule rule;
            snprintf(text, sizeof text, "10.0.0.%zu", n);
            assert_int_equal(find(list, text, &rule), covered);
            if (covered) {
                assert_span(rule.text, entries[rule.place.line]);
                assert_in_range(n, first[rule.place.line], last[rule.place.line]);
            }
        }
        address_list_free(list);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_form_covers_its_addresses_and_no_others),
        cmocka_unit_test(all_has_both_families_and_none_has_nothing),
        cmocka_unit_test(bad_entries_are_refused),
        cmocka_unit_test(overlapping_ranges_agree_with_a_plain_search),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
