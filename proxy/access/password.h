/* Checking a password against its hash. It is slow on purpose, so it is not for a reactor. */
#ifndef PROXY_ACCESS_PASSWORD_H
#define PROXY_ACCESS_PASSWORD_H

#include "conf/user_list.h"

enum password_verdict { PASSWORD_RIGHT, PASSWORD_WRONG, PASSWORD_UNCHECKED /* memory ran out */ };

enum password_verdict password_check(const struct user *user, const char *password);

#endif
