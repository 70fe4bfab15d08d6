#include "cache/vary.h"

#include <openssl/evp.h>
#include <stdlib.h>

#include "http/value.h"

#define MEMBER_LIMIT 64
#define LIST_LIMIT (2 * KIB)

/* Their members have no letter case, and only their weights rank them. */
#define UNORDERED_FIELDS                                                                           \
    (HTTP_BIT(HTTP_ACCEPT_CHARSET) | HTTP_BIT(HTTP_ACCEPT_ENCODING) |                              \
     HTTP_BIT(HTTP_ACCEPT_LANGUAGE))
/* These are no lists, so a comma in them means nothing. */
#define OPAQUE_FIELDS                                                                              \
    (HTTP_BIT(HTTP_AUTHORIZATION) | HTTP_BIT(HTTP_COOKIE) | HTTP_BIT(HTTP_ORIGIN) |                \
     HTTP_BIT(HTTP_REFERER) | HTTP_BIT(HTTP_USER_AGENT))

struct vary_hasher {
    EVP_MAC_CTX *mac;
    uint8_t key[16];
    struct buffer text;
};

static int compare_without_case(const void *left, const void *right) {
    const struct span *a = left, *b = right;
    int order = strncasecmp(a->data, b->data, MIN(a->length, b->length));
    return order ? order : (a->length > b->length) - (a->length < b->length);
}

bool vary_list(const struct http_head *response, struct span implied, struct buffer *out) {
    struct span names[MEMBER_LIMIT] = {implied};
    size_t count = implied.length > 0, length = 0;
    struct http_members members = http_members_of(response, HTTP_VARY);
    for (struct span name; http_members_next(&members, &name);) {
        length += name.length;
        if (count == MEMBER_LIMIT || length > LIST_LIMIT || !http_is_token(name) ||
            span_equal(name, SPAN("*")))
            return false;
        /* The origin may have seen an address in it that the request does not hold. */
        if (http_field_identify(name) == HTTP_X_FORWARDED_FOR)
            return false;
        names[count++] = name;
    }
    qsort(names, count, sizeof *names, compare_without_case);
    for (size_t i = 0; i < count; i++) {
        if (i && span_equal_nocase(names[i], names[i - 1]))
            continue;
        if (i)
            buffer_add_byte(out, ',');
        buffer_add_lower(out, names[i]);
    }
    return true;
}

struct vary_hasher *vary_hasher_new(const uint8_t *key) {
    struct vary_hasher *hasher = calloc(1, sizeof *hasher);
    if (!hasher)
        return NULL;
    memcpy(hasher->key, key, sizeof hasher->key);
    EVP_MAC *siphash = EVP_MAC_fetch(NULL, "SIPHASH", NULL);
    hasher->mac = siphash ? EVP_MAC_CTX_new(siphash) : NULL;
    EVP_MAC_free(siphash);
    if (hasher->mac)
        return hasher;
    free(hasher);
    return NULL;
}

void vary_hasher_free(struct vary_hasher *hasher) {
    if (!hasher)
        return;
    EVP_MAC_CTX_free(hasher->mac);
    buffer_free(&hasher->text);
    free(hasher);
}

static void add_folded(struct buffer *out, struct span member) {
    for (size_t i = 0; i < member.length; i++)
        if (member.data[i] != ' ' && member.data[i] != '\t')
            buffer_add_byte(out, ascii_lower(member.data[i]));
    buffer_add_byte(out, ',');
}

/* A list too long to sort at once is sorted in runs, which can only cost a hit. */
static void add_unordered(struct buffer *out, const struct http_head *request,
                          enum http_field_id id) {
    struct http_members members = http_members_of(request, id);
    for (size_t count = MEMBER_LIMIT; count == MEMBER_LIMIT;) {
        struct span run[MEMBER_LIMIT];
        for (count = 0; count < MEMBER_LIMIT && http_members_next(&members, &run[count]);)
            count++;
        qsort(run, count, sizeof *run, compare_without_case);
        for (size_t i = 0; i < count; i++)
            add_folded(out, run[i]);
    }
}

static void add_line(struct buffer *out, const struct http_field *field) {
    if (HTTP_BIT(field->id) & OPAQUE_FIELDS) {
        buffer_add(out, field->value);
        buffer_add_byte(out, '\r');
        return;
    }
    for (struct span rest = field->value, member; http_list_next(&rest, &member);) {
        buffer_add(out, member);
        buffer_add_byte(out, ',');
    }
}

/* An absent field differs from an empty one. One that is not passed on counts as absent. */
static void add_field(struct buffer *out, const struct http_head *request, struct span name) {
    buffer_add(out, name);
    bool seen = false;
    HTTP_EACH_FIELD (field, request) {
        if (field->hop_by_hop || !span_equal_nocase(field->name, name))
            continue;
        if (!seen)
            buffer_add_byte(out, ':');
        seen = true;
        if (HTTP_BIT(field->id) & UNORDERED_FIELDS) {
            add_unordered(out, request, field->id);
            break;
        }
        add_line(out, field);
    }
    buffer_add_byte(out, '\n');
}

bool vary_select(struct vary_hasher *hasher, struct span list, const struct http_head *request,
                 struct variant *variant) {
    *variant = (struct variant){0};
    if (!list.length)
        return true;
    buffer_clear(&hasher->text);
    while (list.length)
        add_field(&hasher->text, request, span_cut(&list, ','));
    struct span text = buffer_span(&hasher->text);
    size_t length;
    return !hasher->text.failed &&
           EVP_MAC_init(hasher->mac, hasher->key, sizeof hasher->key, NULL) &&
           EVP_MAC_update(hasher->mac, (const unsigned char *)text.data, text.length) &&
           EVP_MAC_final(hasher->mac, variant->bytes, &length, sizeof variant->bytes);
}
