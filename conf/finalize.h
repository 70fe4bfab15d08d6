/* The last step of loading: defaults that are worked out, and checks across settings. */
#ifndef CONF_FINALIZE_H
#define CONF_FINALIZE_H

#include "conf/draft.h"

/* For a draft whose values are all good. Adds any faults to it. */
void finalize_settings(struct draft *draft);
/* What depends on settings that a reload keeps as they are running. */
void finalize_reconcile(struct draft *draft);

#endif
