/* A file that "@FILE" names. Lists of hosts and addresses are often published by others, so a wrong
 * line in one is skipped with a warning, unless the file is mostly wrong. */
#ifndef CONF_LIST_FILE_H
#define CONF_LIST_FILE_H

#include "conf/setting_type.h"

struct list_file {
    const char *path;
    struct place named_at;
    bool covers_subdomains; /* it was named as ".@FILE" */
    bool may_be_cut;        /* a space follows the name, and may be a part of it */
    const struct setting *setting;
    void *field;

    struct faults *faults;
    struct warnings *warnings, *advice;
    uint8_t *last_scope; /* of the whole configuration; see struct rule_role */
};

/* Adds its entries to the field. It blocks. */
void list_file_read(const struct list_file *file);

#endif
