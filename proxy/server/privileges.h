/* Giving up root. */
#ifndef PROXY_SERVER_PRIVILEGES_H
#define PROXY_SERVER_PRIVILEGES_H

#include <stdbool.h>

/* Makes every thread that user's, with that user's groups, for good. It does nothing for NULL, or
 * for the user that the process already is. Logs one plain sentence if it fails. */
bool privileges_drop(const char *user);

#endif
