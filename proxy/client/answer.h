/* The stages that get a request its response from the cache or the origin. */
#ifndef PROXY_CLIENT_ANSWER_H
#define PROXY_CLIENT_ANSWER_H

#include "proxy/client/exchange.h"

enum step answer_look_up(struct request *request);
enum step answer_recheck(struct request *request);
enum step answer_hold_back(struct request *request);
enum step answer_await_fetch(struct request *request);
enum step answer_fall_back(struct request *request);
enum step answer_prepare(struct request *request);
enum step answer_deliver(struct request *request);
enum step answer_relay(struct request *request);

#endif
