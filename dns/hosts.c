#include "dns/hosts.h"

#include <stdlib.h>

#include "dns/name.h"
#include "dns/tokenize.h"

/* Of one name and family. Merged lists repeat their lines, and a lookup must stay short. */
#define RECORDS_READ 64

/* A key is a family's byte, a name and a NUL. Keys lie in the order of the file. */
struct record {
    uint32_t key, address;
};

static size_t count_records(const struct hosts *hosts) {
    return buffer_length(&hosts->index) / sizeof(struct record);
}

static struct record *records_of(const struct hosts *hosts) {
    return (void *)hosts->index.data;
}

static int compare_records(const void *left, const void *right, void *data) {
    const struct record *a = left, *b = right;
    int order = strcmp((char *)data + a->key, (char *)data + b->key);
    return order ? order : (a->key > b->key) - (a->key < b->key);
}

static void add_name(struct hosts *hosts, struct span name, uint8_t family, uint32_t address) {
    if (count_records(hosts) == HOSTS_NAME_LIMIT) {
        hosts->is_cut = true;
        return;
    }
    struct record record = {(uint32_t)buffer_length(&hosts->data), address};
    buffer_add(&hosts->index, (struct span){(const char *)&record, sizeof record});
    buffer_add_byte(&hosts->data, (char)family);
    buffer_add_lower(&hosts->data, name);
    buffer_add_byte(&hosts->data, '\0');
}

bool hosts_parse(struct hosts *hosts, struct span text) {
    struct address stored = {0}; /* a list of blocked names has one address on every line */
    uint32_t place = 0;
    if (span_starts_with(text, SPAN("\xef\xbb\xbf")))
        text = span_skip(text, 3);
    while (text.length && !hosts->is_cut) {
        struct span whole = span_cut(&text, '\n'), line = span_cut(&whole, '#');
        struct address address;
        if (!address_parse(next_word(&line), &address))
            continue;
        for (struct span word; (word = next_word(&line)).length;) {
            struct span name = dns_name_without_root(word);
            if (!dns_name_is_valid(name))
                continue;
            if (!address_same_host(&address, &stored)) {
                stored = address;
                place = (uint32_t)buffer_length(&hosts->data);
                buffer_add(&hosts->data, (struct span){(const char *)&stored, sizeof stored});
            }
            add_name(hosts, name, address.family, place);
        }
    }
    if (hosts->index.failed || hosts->data.failed)
        return false;
    if (count_records(hosts))
        qsort_r(records_of(hosts), count_records(hosts), sizeof(struct record), compare_records,
                hosts->data.data);
    return true;
}

void hosts_free(struct hosts *hosts) {
    buffer_free(&hosts->index);
    buffer_free(&hosts->data);
}

/* The place of the first record that does not sort before the key. */
static size_t lower_bound(const struct hosts *hosts, const char *key) {
    size_t low = 0, high = count_records(hosts);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(hosts->data.data + records_of(hosts)[middle].key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void add_once(struct dns_answer *answer, const struct address *address) {
    for (size_t i = 0; i < answer->count; i++)
        if (address_same_host(&answer->addresses[i], address))
            return;
    if (answer->count < DNS_ADDRESS_LIMIT)
        answer->addresses[answer->count++] = *address;
}

static struct dns_answer collect(const struct hosts *hosts, struct span name, int family) {
    struct dns_answer answer = {0};
    char key[1 + DNS_NAME_SIZE] = {(char)family};
    memcpy(key + 1, name.data, name.length);
    size_t first = lower_bound(hosts, key), end = MIN(first + RECORDS_READ, count_records(hosts));
    for (size_t i = first; i < end; i++) {
        const struct record *record = &records_of(hosts)[i];
        if (strcmp(hosts->data.data + record->key, key) != 0)
            break;
        struct address address;
        memcpy(&address, hosts->data.data + record->address, sizeof address);
        add_once(&answer, &address);
    }
    answer.status = answer.count ? DNS_FOUND : DNS_NO_ADDRESS;
    return answer;
}

bool hosts_find(const struct hosts *hosts, struct span name, int family,
                struct dns_answer *answer) {
    if (!dns_name_is_valid(name))
        return false;
    *answer = collect(hosts, name, family);
    return answer->count ||
           collect(hosts, name, family == ADDRESS_V4 ? ADDRESS_V6 : ADDRESS_V4).count;
}
