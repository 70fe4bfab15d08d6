/* The last step of loading: defaults that are worked out, and checks across settings. */
#ifndef CONF_COMPLETION_H
#define CONF_COMPLETION_H

#include "conf/draft.h"

/* For a draft whose values are all good. Adds any faults to it. */
void completion_run(struct draft *draft);
/* What depends on settings that a reload keeps as they are running. */
void completion_reconcile(struct draft *draft);

#endif
