/* The rule files of conf/profiles/, which are built in, and the setting that chooses among them. */
#ifndef CONF_PROFILE_H
#define CONF_PROFILE_H

#include "conf/setting_type.h"

struct profile {
    const char *name;
    struct span (*text)(void);
};

struct profile_choice {
    const struct profile *profile;
    char host[RULE_LENGTH_LIMIT + 1]; /* stands in for the profile's own hosts, unless empty */
    uint16_t port;                    /* 0 for any */
};

/* In the order in which their rules are tried. A zeroed list is empty. */
struct profile_list {
    struct profile_choice *items;
    size_t count;
};

extern const struct setting_type setting_profiles; /* struct profile_list */

#endif
