/* Recognising a line that was pasted from squid.conf. */
#ifndef CONF_SQUID_DIRECTIVE_H
#define CONF_SQUID_DIRECTIVE_H

#include "conf/faults.h"

/* If `word` is one of Squid's common directives, adds a fault that says where to find its
 * counterpart, and returns true. */
bool squid_directive_refuse(struct span word, struct place place, struct faults *faults);

#endif
