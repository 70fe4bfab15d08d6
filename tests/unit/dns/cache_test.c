#include "dns/cache.h"
#include "tests/unit/test.h"

TEST(each_outcome_is_kept_for_its_own_time) {
    static const struct {
        const char *name;
        struct dns_answer answer;
        int64_t lifetime;
    } rows[] = {
        {"the TTL", {.status = DNS_FOUND, .ttl = MINUTE}, MINUTE},
        {"no TTL", {.status = DNS_FOUND}, 2 * SECOND},
        {"a TTL of a week", {.status = DNS_FOUND, .ttl = 7 * DAY}, HOUR},
        {"no such name", {.status = DNS_NO_SUCH_NAME}, 10 * SECOND},
        {"no address", {.status = DNS_NO_ADDRESS}, 10 * SECOND},
        {"a failed server", {.status = DNS_SERVER_FAILED}, SECOND},
        {"a timeout", {.status = DNS_TIMED_OUT}, SECOND},
    };
    struct dns_cache cache;
    assert_true(dns_cache_init(&cache));
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        dns_cache_add(&cache, SPAN("name"), &rows[i].answer, DAY);
        int64_t end = DAY + rows[i].lifetime;
        const struct dns_answer *found = dns_cache_find(&cache, SPAN("name"), end - 1);
        assert_row(found && found->status == rows[i].answer.status, rows[i].name);
        assert_row(!dns_cache_find(&cache, SPAN("name"), end), rows[i].name);
    }
    assert_int_equal(cache.table.count, 1);
    dns_cache_add(&cache, SPAN("other"), &(struct dns_answer){.status = DNS_OVERLOADED}, DAY);
    assert_null(dns_cache_find(&cache, SPAN("other"), DAY));
    dns_cache_free(&cache);
}

static struct span key_of(const size_t *number) {
    return (struct span){(const char *)number, sizeof *number};
}

TEST(a_full_cache_drops_the_least_recently_used) {
    struct dns_cache cache;
    const size_t favourite = 0, forgotten = 1, latest = DNS_CACHE_LIMIT;
    assert_true(dns_cache_init(&cache));
    for (size_t i = 0; i <= latest; i++) {
        dns_cache_add(&cache, key_of(&i), &(struct dns_answer){.status = DNS_FOUND}, 0);
        assert_non_null(dns_cache_find(&cache, key_of(&favourite), 0));
    }
    assert_int_equal(cache.table.count, DNS_CACHE_LIMIT);
    assert_null(dns_cache_find(&cache, key_of(&forgotten), 0));
    assert_non_null(dns_cache_find(&cache, key_of(&latest), 0));
    dns_cache_free(&cache);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_outcome_is_kept_for_its_own_time),
        cmocka_unit_test(a_full_cache_drops_the_least_recently_used),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
