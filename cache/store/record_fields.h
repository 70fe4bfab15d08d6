/* The fields that records are made of. Numbers are little-endian. Whoever calls these has checked
 * that there is room. */
#ifndef CACHE_STORE_RECORD_FIELDS_H
#define CACHE_STORE_RECORD_FIELDS_H

#include <endian.h>
#include <xxhash.h>

#include "core/span.h"

#define RECORD_CHECKSUM_SIZE 8

static inline void field_put(char **cursor, uint64_t number, size_t size) {
    number = htole64(number);
    span_place((struct span){(const char *)&number, size}, cursor);
}

static inline struct span field_take_bytes(const char **cursor, size_t size) {
    *cursor += size;
    return (struct span){*cursor - size, size};
}

static inline uint64_t field_take(const char **cursor, size_t size) {
    uint64_t number = 0;
    memcpy(&number, field_take_bytes(cursor, size).data, size);
    return le64toh(number);
}

/* Seven bits a byte, lowest first, with the top bit set in all but the last. */
#define VARINT_SIZE_LIMIT 10

static inline void field_put_varint(char **cursor, uint64_t number) {
    for (; number >= 128; number >>= 7)
        *(*cursor)++ = (char)(number | 128);
    *(*cursor)++ = (char)number;
}

/* This one does check. It is false unless the shortest form of a number comes before `end`. */
static inline bool field_take_varint(const char **cursor, const char *end, uint64_t *number) {
    *number = 0;
    for (unsigned shift = 0; *cursor < end && shift < 64; shift += 7) {
        uint8_t byte = (uint8_t) * (*cursor)++;
        *number |= (uint64_t)(byte & 127) << shift;
        if (byte < 128)
            return (byte || !shift) && (shift < 63 || byte == 1);
    }
    return false;
}

/* A record begins with the checksum of the rest. The seed comes from its key, so that a record
 * under the wrong key is as bad as a wrong record. */
static inline void record_sign(char *record, const char *end, uint64_t seed) {
    const char *rest = record + RECORD_CHECKSUM_SIZE;
    field_put(&record, XXH3_64bits_withSeed(rest, (size_t)(end - rest), seed),
              RECORD_CHECKSUM_SIZE);
}

static inline bool record_is_signed(struct span record, size_t least, size_t most, uint64_t seed) {
    if (record.length < least || record.length > most)
        return false;
    const char *cursor = record.data;
    uint64_t checksum = field_take(&cursor, RECORD_CHECKSUM_SIZE);
    return checksum == XXH3_64bits_withSeed(cursor, record.length - RECORD_CHECKSUM_SIZE, seed);
}

#endif
