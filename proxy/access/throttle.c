#include "proxy/access/throttle.h"

#include "core/hash.h"

static size_t slot_of(const struct address *client) {
    return hash_bytes(address_host_prefix(client)) % THROTTLE_SLOT_COUNT;
}

bool throttle_holds_back(const struct throttle *throttle, const struct address *client,
                         int64_t now) {
    int64_t owed = throttle->debts[slot_of(client)] - now;
    return owed > (THROTTLE_FREE_FAILURES - 1) * THROTTLE_FAILURE_COST;
}

void throttle_charge(struct throttle *throttle, const struct address *client, int64_t now) {
    _Atomic int64_t *debt = &throttle->debts[slot_of(client)];
    int64_t until = *debt;
    while (!atomic_compare_exchange_weak(debt, &until, MAX(until, now) + THROTTLE_FAILURE_COST))
        continue;
}
