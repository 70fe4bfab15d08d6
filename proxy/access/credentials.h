/* A name and a password, as a client sent them for Basic authentication (RFC 7617). */
#ifndef PROXY_ACCESS_CREDENTIALS_H
#define PROXY_ACCESS_CREDENTIALS_H

#include "core/span.h"

struct credentials {
    size_t name_length, length;
    char text[768]; /* "name:password" and a NUL */
};

/* From a value of Proxy-Authorization. False unless it is well-formed Basic. */
bool credentials_parse(struct span value, struct credentials *credentials);

static inline struct span credentials_name(const struct credentials *credentials) {
    return (struct span){credentials->text, credentials->name_length};
}

static inline const char *credentials_password(const struct credentials *credentials) {
    return credentials->text + credentials->name_length + 1;
}

#endif
