#include "cache/sharing.h"

static bool ends_with_nocase(struct span word, struct span ending) {
    return word.length >= ending.length &&
           ascii_lower(word.data[word.length - 1]) == ending.data[ending.length - 1] &&
           span_equal_nocase(span_skip(word, word.length - ending.length), ending);
}

static bool is_word_for_secret(struct span word) {
#define WORD(text)                                                                                 \
    { text, sizeof(text) - 1 }
    static const struct span endings[] = {
        WORD("token"),       WORD("key"),           WORD("secret"),         WORD("password"),
        WORD("passwd"),      WORD("passcode"),      WORD("passphrase"),     WORD("auth"),
        WORD("jwt"),         WORD("authorization"), WORD("authentication"), WORD("credential"),
        WORD("credentials"), WORD("session"),       WORD("sessionid"),      WORD("signature"),
        WORD("cookie"),      WORD("bearer")};
#undef WORD
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (ends_with_nocase(word, endings[i]))
            return true;
    return false;
}

/* Programs send these with every request, logged in or not. */
static bool only_looks_secret(struct span name) {
    static const char *const names[] = {"npm-auth-type", "npm-session", "X-NuGet-Session-Id",
                                        "X-Playback-Session-Id"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (span_equal_nocase(name, span_of(names[i])))
            return true;
    return false;
}

/* Such as Private-Token, X-API-Key, X-Auth-Email and Artifactory's X-JFrog-Art-Api. */
static bool is_token(const struct http_field *field) {
    if (field->id != HTTP_OTHER_FIELD || field->hop_by_hop)
        return false;
    struct span name = field->name;
    for (size_t end = 1; end <= name.length; end++) {
        bool ends_word = end == name.length || !ascii_is_letter(name.data[end]);
        if (ends_word && is_word_for_secret(span_first(name, end)))
            return !only_looks_secret(name);
    }
    return ends_with_nocase(name, SPAN("-api"));
}

struct requester requester_of(const struct http_head *request, const struct url *url) {
    struct requester requester = {.request = request,
                                  .has_authorization =
                                      http_has(request, HTTP_AUTHORIZATION) || url->had_userinfo,
                                  .has_cookie = http_has(request, HTTP_COOKIE)};
    if (http_has(request, HTTP_OTHER_FIELD))
        HTTP_EACH_FIELD (field, request) {
            requester.has_token |= is_token(field);
        }
    return requester;
}

static bool is_listed(struct span vary, struct span name) {
    while (vary.length)
        if (span_equal_nocase(span_cut(&vary, ','), name))
            return true;
    return false;
}

/* A token that Vary names is part of the variant, so each user has a response of their own.
 * Authorization needs the origin's leave even then (RFC 9111, 3.5). */
static bool has_login_outside_variant(const struct requester *requester, struct span vary) {
    if (requester->has_token)
        HTTP_EACH_FIELD (field, requester->request) {
            if (is_token(field) && !is_listed(vary, field->name))
                return true;
        }
    return requester->has_authorization;
}

uint32_t sharing_flags(const struct requester *requester, struct span vary, bool reauthorizes) {
    if (!requester_has_login(requester) && !requester->has_cookie)
        return 0;
    return ENTRY_HAD_CREDENTIALS | (reauthorizes ? ENTRY_GUARDED : 0) |
           (has_login_outside_variant(requester, vary) ? 0 : ENTRY_HAD_NO_LOGIN);
}

enum sharing sharing_judge(const struct requester *requester, const struct entry *entry,
                           bool reauthorizes) {
    bool had_credentials = entry->flags & ENTRY_HAD_CREDENTIALS;
    bool is_for_all = entry->flags & ENTRY_FOR_AUTHORIZED;
    bool has_login = !is_for_all && has_login_outside_variant(requester, entry->vary);
    if (reauthorizes)
        return had_credentials || has_login ? SHARING_NEEDS_REAUTHORIZATION : SHARING_ALLOWED;
    if (has_login)
        return SHARING_FORBIDDEN;
    if (!had_credentials)
        return SHARING_ALLOWED;
    /* What the end of a redirect says about sharing is about its own URL, which may be a secret. */
    if (entry->flags & (ENTRY_GUARDED | ENTRY_REDIRECTED))
        return SHARING_FORBIDDEN;
    /* A token here is in the variant, so it is the one that the entry was fetched with. */
    if (!is_for_all && !(entry->flags & ENTRY_HAD_NO_LOGIN) && !requester->has_token)
        return SHARING_FORBIDDEN;
    return entry->lifetime > 0 ? SHARING_ALLOWED : SHARING_NEEDS_VALIDATION;
}
