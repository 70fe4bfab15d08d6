/* The forms that a hashed password may have. */
#ifndef CONF_PASSWORD_HASH_H
#define CONF_PASSWORD_HASH_H

#include "core/span.h"

#define USER_HASH_LIMIT 383 /* the longest that libcrypt writes */

enum password_scheme { PASSWORD_APR1, PASSWORD_SHA1, PASSWORD_CRYPT };

/* NULL, or why no password can be checked against it, as a phrase that follows "the password". */
const char *password_hash_classify(const char *hash, enum password_scheme *scheme);

#endif
