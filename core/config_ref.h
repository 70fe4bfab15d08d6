/* One reactor's hold on something shared, such as a configuration. The reactor counts its own users
 * here, without atomics, and `end` runs when the last has gone. */
#ifndef CORE_CONFIG_REF_H
#define CORE_CONFIG_REF_H

#include <stddef.h>

struct config_ref {
    size_t users;
    void (*end)(struct config_ref *config);
};

static inline struct config_ref *config_ref_hold(struct config_ref *config) {
    config->users++;
    return config;
}

static inline void config_ref_release(struct config_ref *config) {
    if (config && --config->users == 0)
        config->end(config);
}

#endif
