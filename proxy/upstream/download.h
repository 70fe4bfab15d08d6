/* The body of a fetch's response: relayed to its one client, or fed to a fill. */
#ifndef PROXY_UPSTREAM_DOWNLOAD_H
#define PROXY_UPSTREAM_DOWNLOAD_H

#include "proxy/upstream/fetch_state.h"

enum step download_hold(struct fetch *fetch);
enum step download_relay(struct fetch *fetch);
enum step download_feed(struct fetch *fetch);

#endif
