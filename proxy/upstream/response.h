/* Reading the head of a fetch's response, and deciding what becomes of it. */
#ifndef PROXY_UPSTREAM_RESPONSE_H
#define PROXY_UPSTREAM_RESPONSE_H

#include "proxy/upstream/fetch_state.h"

enum step response_await_head(struct fetch *fetch);

#endif
