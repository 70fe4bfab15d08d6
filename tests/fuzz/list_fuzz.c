/* Lists of hosts, addresses and ports. A list matches just what one of its entries matches alone,
 * and an entry matches the host of a URL that spells it the same way.
 *
 * Input: words, each of which is both an entry and something to look up. */
#include "conf/address_list.h"
#include "conf/host_list.h"
#include "conf/port_list.h"
#include "conf/text_file.h"
#include "http/url.h"
#include "tests/fuzz/fuzz.h"

#define WORD_LIMIT 12

struct words {
    struct rule rules[WORD_LIMIT];
    size_t count;
};

static struct host_list *hosts_from(const struct rule *rules, size_t count) {
    struct host_list *list = NULL;
    for (size_t i = 0; i < count; i++)
        host_list_add(&list, &rules[i]);
    REQUIRE(host_list_finish(list));
    return list;
}

static void try_hosts(const struct words *words) {
    struct host_list *whole = hosts_from(words->rules, words->count), *alone[WORD_LIMIT];
    bool is_entry[WORD_LIMIT];
    for (size_t i = 0; i < words->count; i++) {
        alone[i] = NULL;
        is_entry[i] = !host_list_add(&alone[i], &words->rules[i]);
        REQUIRE(is_entry[i] == !host_list_check(words->rules[i].text));
        REQUIRE(host_list_finish(alone[i]));
    }
    struct buffer storage = {0};
    for (size_t i = 0; i < words->count; i++) {
        struct url url;
        if (url_parse_authority(words->rules[i].text, 80, &storage, &url))
            continue;
        REQUIRE(!is_entry[i] || host_list_has(alone[i], url.host));
        bool expected = false;
        for (size_t j = 0; j < words->count; j++)
            expected |= host_list_has(alone[j], url.host);
        struct rule rule;
        REQUIRE(host_list_find(whole, url.host, &rule) == expected);
        if (expected)
            REQUIRE(url_host_matches(url.host, rule.text) &&
                    host_list_has(alone[rule.place.line - 1], url.host));
    }
    buffer_free(&storage);
    for (size_t i = 0; i < words->count; i++)
        host_list_free(alone[i]);
    host_list_free(whole);
}

static struct address_list *addresses_from(const struct rule *rules, size_t count) {
    struct address_list *list = NULL;
    for (size_t i = 0; i < count; i++)
        address_list_add(&list, &rules[i]);
    address_list_finish(list);
    return list;
}

static void try_addresses(const struct words *words) {
    struct address_list *whole = addresses_from(words->rules, words->count), *alone[WORD_LIMIT];
    for (size_t i = 0; i < words->count; i++)
        alone[i] = addresses_from(&words->rules[i], 1);
    for (size_t i = 0; i < words->count; i++) {
        struct address address;
        if (!address_parse(words->rules[i].text, &address))
            continue;
        REQUIRE(address_list_has(alone[i], &address));
        /* Its neighbour, since the address itself is sure to be in the list. */
        address.bytes[address.family == ADDRESS_V4 ? 3 : 15] ^= 1;
        bool expected = false;
        for (size_t j = 0; j < words->count; j++)
            expected |= address_list_has(alone[j], &address);
        struct rule rule;
        REQUIRE(address_list_find(whole, &address, &rule) == expected);
        REQUIRE(!expected || address_list_has(alone[rule.place.line - 1], &address));
    }
    for (size_t i = 0; i < words->count; i++)
        address_list_free(alone[i]);
    address_list_free(whole);
}

static void try_ports(const struct words *words) {
    struct port_list list = {0}, again = {0};
    bool has_entry = false;
    for (size_t i = 0; i < words->count; i++)
        has_entry |= !port_list_add(&list, &words->rules[i]);
    if (!has_entry)
        return;
    REQUIRE(!port_list_has(&list, 0));
    struct buffer written = {0};
    port_list_write(&list, &written);
    for (struct span rest = buffer_span(&written), word; text_next_word(&rest, &word);)
        REQUIRE(!port_list_add(&again, &(struct rule){.text = word}));
    REQUIRE(memcmp(list.bits, again.bits, sizeof list.bits) == 0);
    buffer_free(&written);
}

FUZZ_TARGET(input) {
    struct words words = {0};
    struct span rest = input, word;
    while (words.count < WORD_LIMIT && text_next_word(&rest, &word)) {
        if (host_list_is_filler(input, word))
            continue;
        struct place place = {"list", (unsigned)words.count + 1};
        words.rules[words.count++] =
            (struct rule){.text = word, .place = place, .in_list_file = true};
    }
    try_hosts(&words);
    try_addresses(&words);
    try_ports(&words);
}
