#include "cache/store/record.h"

#include <endian.h>
#include <xxhash.h>

#define CHECKSUM_SIZE 8
#define KEY_TAIL_SIZE (1 + sizeof(struct variant) + 1)
#define HEAD_FIXED_SIZE 118
#define QUEUE_RECORD_FIXED_SIZE 32

/* Numbers are little-endian. Whoever calls these has checked that there is room. */
static inline void put(char **cursor, uint64_t number, size_t size) {
    number = htole64(number);
    span_place((struct span){(const char *)&number, size}, cursor);
}

static inline struct span take_bytes(const char **cursor, size_t size) {
    *cursor += size;
    return (struct span){*cursor - size, size};
}

static inline uint64_t take(const char **cursor, size_t size) {
    uint64_t number = 0;
    memcpy(&number, take_bytes(cursor, size).data, size);
    return le64toh(number);
}

/* A record begins with the checksum of the rest. The seed comes from its key, so that a record
 * under the wrong key is as bad as a wrong record. */
static void sign(char *record, const char *end, uint64_t seed) {
    const char *rest = record + CHECKSUM_SIZE;
    put(&record, XXH3_64bits_withSeed(rest, (size_t)(end - rest), seed), CHECKSUM_SIZE);
}

static bool is_signed(struct span record, size_t least, size_t most, uint64_t seed) {
    if (record.length < least || record.length > most)
        return false;
    const char *cursor = record.data;
    uint64_t checksum = take(&cursor, CHECKSUM_SIZE);
    return checksum == XXH3_64bits_withSeed(cursor, record.length - CHECKSUM_SIZE, seed);
}

struct span record_key_make(struct record_key *key, struct span text,
                            const struct variant *variant) {
    char *cursor = key->bytes;
    span_place(text, &cursor);
    *cursor++ = '\0';
    memcpy(cursor, variant->bytes, sizeof variant->bytes);
    key->length = text.length + KEY_TAIL_SIZE;
    return record_key_as(key, RECORD_HEAD);
}

struct span record_key_copy(struct record_key *key, struct span head_key) {
    memcpy(key->bytes, head_key.data, head_key.length);
    key->length = head_key.length;
    return (struct span){key->bytes, key->length};
}

struct span record_key_as(struct record_key *key, enum record_kind kind) {
    key->bytes[key->length - 1] = (char)kind;
    return (struct span){key->bytes, key->length};
}

bool record_key_is_head(struct span key) {
    return key.length > KEY_TAIL_SIZE && key.length <= RECORD_KEY_LIMIT &&
           key.data[key.length - KEY_TAIL_SIZE] == '\0' && key.data[key.length - 1] == RECORD_HEAD;
}

struct span record_key_text(struct span key) {
    return span_first(key, key.length - KEY_TAIL_SIZE);
}

struct variant record_key_variant(struct span key) {
    struct variant variant;
    memcpy(variant.bytes, key.data + key.length - KEY_TAIL_SIZE + 1, sizeof variant.bytes);
    return variant;
}

bool record_key_belongs(struct span key, struct span text) {
    return key.length == text.length + KEY_TAIL_SIZE && span_starts_with(key, text) &&
           key.data[text.length] == '\0';
}

/* A key that was not cut is the URL already. */
static struct span url_to_keep(const struct entry *entry) {
    return entry->url.length >= STORE_KEY_LIMIT ? entry->url : SPAN("");
}

size_t head_record_size(const struct entry *entry) {
    return HEAD_FIXED_SIZE + url_to_keep(entry).length + entry->vary.length + entry->head.length;
}

void head_record_encode(const struct head_record *head, struct span key, char *record) {
    const struct entry *entry = &head->entry;
    const struct span texts[] = {url_to_keep(entry), entry->vary, entry->head};
    char *cursor = record + CHECKSUM_SIZE;
    put(&cursor, head->queue_key, 8);
    put(&cursor, entry->serial, 8);
    put(&cursor, entry->body_serial, 8);
    put(&cursor, entry->length, 8);
    put(&cursor, entry->body_check, 8);
    put(&cursor, (uint64_t)entry->born, 8);
    put(&cursor, (uint64_t)entry->lifetime, 8);
    put(&cursor, (uint64_t)entry->stale_while_revalidate, 8);
    put(&cursor, (uint64_t)entry->stale_if_error, 8);
    put(&cursor, entry->flags, 4);
    put(&cursor, entry->status, 2);
    put(&cursor, entry->lifetime_source, 1);
    put(&cursor, entry->origin.family, 1);
    put(&cursor, entry->origin.port, 2);
    span_place((struct span){(const char *)entry->origin.bytes, 16}, &cursor);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        put(&cursor, texts[i].length, 4);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        span_place(texts[i], &cursor);
    sign(record, cursor, XXH3_64bits(key.data, key.length));
}

bool head_record_decode(struct span key, struct span record, struct head_record *head) {
    if (!record_key_is_head(key) ||
        !is_signed(record, HEAD_FIXED_SIZE, RECORD_LIMIT, XXH3_64bits(key.data, key.length)))
        return false;
    struct entry *entry = &head->entry;
    const char *cursor = record.data + CHECKSUM_SIZE;
    head->queue_key = take(&cursor, 8);
    entry->serial = take(&cursor, 8);
    entry->body_serial = take(&cursor, 8);
    entry->length = take(&cursor, 8);
    entry->body_check = take(&cursor, 8);
    entry->born = (int64_t)take(&cursor, 8);
    entry->lifetime = (int64_t)take(&cursor, 8);
    entry->stale_while_revalidate = (int64_t)take(&cursor, 8);
    entry->stale_if_error = (int64_t)take(&cursor, 8);
    entry->flags = (uint32_t)take(&cursor, 4);
    entry->status = (uint16_t)take(&cursor, 2);
    entry->lifetime_source = (uint8_t)take(&cursor, 1);
    entry->origin.family = (uint8_t)take(&cursor, 1);
    entry->origin.port = (uint16_t)take(&cursor, 2);
    memcpy(entry->origin.bytes, take_bytes(&cursor, 16).data, 16);
    uint64_t url_length = take(&cursor, 4);
    uint64_t vary_length = take(&cursor, 4);
    uint64_t head_length = take(&cursor, 4);
    if (HEAD_FIXED_SIZE + url_length + vary_length + head_length != record.length)
        return false;
    entry->url = url_length ? take_bytes(&cursor, url_length) : record_key_text(key);
    entry->vary = take_bytes(&cursor, vary_length);
    entry->head = take_bytes(&cursor, head_length);
    entry->variant = record_key_variant(key);
    return true;
}

uint64_t body_record_checksum(uint64_t body_serial, struct span body) {
    return XXH3_64bits_withSeed(body.data, body.length, body_serial);
}

bool body_record_is_sound(const struct entry *entry, struct span record) {
    return record.length == entry->length &&
           body_record_checksum(entry->body_serial, record) == entry->body_check;
}

struct span queue_record_encode(const struct queue_record *queued,
                                char record[QUEUE_RECORD_SIZE_LIMIT]) {
    char *cursor = record + CHECKSUM_SIZE;
    put(&cursor, queued->charge, 8);
    put(&cursor, queued->length, 8);
    put(&cursor, queued->body_serial, 8);
    span_place((struct span){queued->key.bytes, queued->key.length - 1}, &cursor);
    *cursor++ = RECORD_HEAD;
    sign(record, cursor, queued->queue_key);
    return (struct span){record, (size_t)(cursor - record)};
}

bool queue_record_decode(uint64_t queue_key, struct span record, struct queue_record *queued) {
    struct span key = span_skip(record, QUEUE_RECORD_FIXED_SIZE);
    if (queue_key_tier(queue_key) >= TIERS ||
        !is_signed(record, QUEUE_RECORD_FIXED_SIZE, QUEUE_RECORD_SIZE_LIMIT, queue_key) ||
        !record_key_is_head(key))
        return false;
    const char *cursor = record.data + CHECKSUM_SIZE;
    queued->queue_key = queue_key;
    queued->charge = take(&cursor, 8);
    queued->length = take(&cursor, 8);
    queued->body_serial = take(&cursor, 8);
    record_key_copy(&queued->key, key);
    return true;
}

void state_record_encode(const struct state_record *state, char record[STATE_RECORD_SIZE]) {
    char *cursor = record + CHECKSUM_SIZE;
    put(&cursor, state->run, 8);
    span_place((struct span){(const char *)state->secret, STORE_SECRET_SIZE}, &cursor);
    put(&cursor, state->suffix, 4);
    put(&cursor, (uint64_t)state->clock.cache, 8);
    put(&cursor, (uint64_t)state->clock.wall, 8);
    put(&cursor, (uint64_t)state->clock.since_boot, 8);
    put(&cursor, state->clock.boot, 8);
    put(&cursor, state->totals.objects, 8);
    put(&cursor, state->totals.body_bytes, 8);
    put(&cursor, state->totals.next_position, 8);
    for (size_t tier = 0; tier < TIERS; tier++) {
        for (size_t queue = 0; queue < S3FIFO_QUEUES; queue++) {
            put(&cursor, state->totals.tiers[tier].objects[queue], 8);
            put(&cursor, state->totals.tiers[tier].bytes[queue], 8);
        }
    }
    sign(record, cursor, 0);
}

bool state_record_decode(struct span record, struct state_record *state) {
    if (!is_signed(record, STATE_RECORD_SIZE, STATE_RECORD_SIZE, 0))
        return false;
    const char *cursor = record.data + CHECKSUM_SIZE;
    state->run = take(&cursor, 8);
    memcpy(state->secret, take_bytes(&cursor, STORE_SECRET_SIZE).data, STORE_SECRET_SIZE);
    state->suffix = (uint32_t)take(&cursor, 4);
    state->clock.cache = (int64_t)take(&cursor, 8);
    state->clock.wall = (int64_t)take(&cursor, 8);
    state->clock.since_boot = (int64_t)take(&cursor, 8);
    state->clock.boot = take(&cursor, 8);
    state->totals.objects = take(&cursor, 8);
    state->totals.body_bytes = take(&cursor, 8);
    state->totals.next_position = take(&cursor, 8);
    for (size_t tier = 0; tier < TIERS; tier++) {
        for (size_t queue = 0; queue < S3FIFO_QUEUES; queue++) {
            state->totals.tiers[tier].objects[queue] = take(&cursor, 8);
            state->totals.tiers[tier].bytes[queue] = take(&cursor, 8);
        }
    }
    return true;
}
