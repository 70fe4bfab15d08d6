/* Sending a fetch's request. Its body goes on beside the later stages. */
#ifndef PROXY_UPSTREAM_UPLOAD_H
#define PROXY_UPSTREAM_UPLOAD_H

#include "proxy/upstream/fetch_state.h"

/* The head goes with the first of the body, and the rest follows while the response is read. */
enum step upload_begin(struct fetch *fetch);
/* False if the client has failed. An origin that stops listening may still be answering. */
bool upload_pump(struct fetch *fetch);
/* For when the time is up before a response has come. */
enum cause upload_whose_delay(const struct fetch *fetch);

#endif
