#include "proxy/tls/authority.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/clock.h"
#include "proxy/tls/ca_folder.h"
#include "tests/unit/test.h"

static struct tls_authority *make_authority(void) {
    char folder[] = "/tmp/larder-ca-XXXXXX", path[64];
    struct buffer errors = {0};
    assert_true(mkdtemp(folder) && ca_folder_provide(folder, &errors));
    struct tls_authority *authority = tls_authority_new(folder, &errors);
    assert_non_null(authority);
    for (int i = 0; i < 2; i++) {
        snprintf(path, sizeof path, "%s/ca.%s", folder, i ? "pem" : "key");
        assert_int_equal(unlink(path), 0);
    }
    assert_int_equal(rmdir(folder), 0);
    return authority;
}

static int compare(const ASN1_TIME *bound, int64_t wall) {
    return ASN1_TIME_cmp_time_t(bound, wall / SECOND);
}

/* Hour by hour for a month, and then with the clock set back. */
TEST(whenever_a_leaf_is_given_it_is_short_and_valid_well_before_and_after) {
    struct tls_authority *authority = make_authority();
    int64_t start = clock_wall();
    X509 *last = NULL;
    unsigned signings = 0;
    for (int64_t hours = 0; hours <= 720; hours++) {
        int64_t now = start + hours % 720 * HOUR;
        X509 *leaf = tls_authority_provide_leaf(authority, "a.test", now);
        assert_true(compare(X509_get0_notBefore(leaf), now - 20 * MINUTE) < 0);
        assert_true(compare(X509_get0_notAfter(leaf), now + 3 * DAY) > 0);
        assert_true(compare(X509_get0_notAfter(leaf), now + 8 * DAY) < 0);
        signings += leaf != last;
        X509_free(last);
        last = leaf;
    }
    assert_int_equal(signings, 10);
    assert_null(tls_authority_find_leaf(authority, "b.test", start));
    X509_free(last);
    tls_authority_free(authority);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whenever_a_leaf_is_given_it_is_short_and_valid_well_before_and_after),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
