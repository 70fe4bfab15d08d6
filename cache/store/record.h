/* The bytes of the database's keys and records, as docs/storage.md describes them. Pure functions.
 * A decoder takes any bytes, and returns false unless they are a sound record for that key. */
#ifndef CACHE_STORE_RECORD_H
#define CACHE_STORE_RECORD_H

#include "cache/entry.h"
#include "cache/store/key.h"
#include "cache/store/s3fifo.h"

/* No record is longer, so a damaged length cannot send a checksum far beyond its page. */
#define RECORD_LIMIT MIB
#define RECORD_KEY_LIMIT (STORE_KEY_LIMIT + 1 + sizeof(struct variant) + 1)

/* An entry is filed under its key's text, a NUL, its variant and the kind of record. */
enum record_kind { RECORD_HEAD = 0, RECORD_BODY = 1, RECORD_BEYOND = 2 };

struct record_key {
    size_t length;
    char bytes[RECORD_KEY_LIMIT];
};

/* These return the key's bytes. */
struct span record_key_make(struct record_key *key, struct span text,
                            const struct variant *variant);
struct span record_key_copy(struct record_key *key, struct span head_key);
struct span record_key_as(struct record_key *key, enum record_kind kind);

bool record_key_is_head(struct span key);
/* Of a key that passed record_key_is_head. */
struct span record_key_text(struct span key);
struct variant record_key_variant(struct span key);
/* Whether this is the key of a record for the URL whose key's text is `text`. */
bool record_key_belongs(struct span key, struct span text);

/* Bodies in the map and bodies in files compete for different room. */
enum tier { TIER_MAP, TIER_FILES, TIERS };

/* The key of a record in the eviction queues: the queue in the top byte, and a rising position
 * below it. */
static inline uint64_t queue_key_make(enum tier tier, enum s3fifo_queue queue, uint64_t position) {
    return (uint64_t)(tier * S3FIFO_QUEUES + queue) << 56 | position;
}

static inline enum tier queue_key_tier(uint64_t queue_key) {
    return (enum tier)((queue_key >> 56) / S3FIFO_QUEUES);
}

static inline enum s3fifo_queue queue_key_queue(uint64_t queue_key) {
    return (enum s3fifo_queue)((queue_key >> 56) % S3FIFO_QUEUES);
}

struct head_record {
    struct entry entry; /* once decoded, it points into the key and the record */
    uint64_t queue_key; /* of its queue record */
};

size_t head_record_size(const struct entry *entry);
void head_record_encode(const struct head_record *head, struct span key, char *record);
bool head_record_decode(struct span key, struct span record, struct head_record *head);

/* A small body's record is its bytes. This is the body_check that its entry must have. */
uint64_t body_record_checksum(uint64_t body_serial, struct span body);
bool body_record_is_sound(const struct entry *entry, struct span record);

/* What stands for an entry in its queue. The queues' loads, the index and the body files follow the
 * queue records, so one may outlast its head: one that was damaged, or purged with many
 * others. */
struct queue_record {
    uint64_t queue_key;
    uint64_t charge; /* the room that it takes in its tier */
    uint64_t length, body_serial;
    struct record_key key; /* of the head */
};

#define QUEUE_RECORD_SIZE_LIMIT (32 + RECORD_KEY_LIMIT)

struct span queue_record_encode(const struct queue_record *queued,
                                char record[QUEUE_RECORD_SIZE_LIMIT]);
bool queue_record_decode(uint64_t queue_key, struct span record, struct queue_record *queued);

struct totals {
    struct s3fifo_load tiers[TIERS];
    uint64_t objects, body_bytes;
    uint64_t next_position;
};

/* The cache's clock, and the system's at the same moment. */
struct clock_reading {
    int64_t cache, wall, since_boot;
    uint64_t boot; /* tells one boot of one machine from another; 0 if unknown */
};

/* A serial is the number of the run, and below it a count. */
#define SERIAL_RUN_SHIFT 40

/* What every commit says of the cache as a whole. */
struct state_record {
    uint64_t run;
    uint8_t secret[STORE_SECRET_SIZE];
    uint32_t suffix;
    struct clock_reading clock;
    struct totals totals;
};

#define STATE_RECORD_SIZE 156

void state_record_encode(const struct state_record *state, char record[STATE_RECORD_SIZE]);
bool state_record_decode(struct span record, struct state_record *state);

#endif
