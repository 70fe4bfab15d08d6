/* The settings table, written out for people. */
#ifndef CONF_REFERENCE_H
#define CONF_REFERENCE_H

#include "core/buffer.h"

/* The part of --help that lists the settings. */
void reference_write_help(struct buffer *out);
/* conf/larder.conf */
void reference_write_sample(struct buffer *out);
/* docs/configuration.md, from its "Settings" heading to the end. */
void reference_write_markdown(struct buffer *out);
/* The sections of larder.conf(5) that list the keys. */
void reference_write_manual(struct buffer *out);

#endif
