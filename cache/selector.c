#include "cache/selector.h"

#include "http/url.h"

bool selector_matches(const struct selector *selector, struct span url) {
    switch (selector->kind) {
    case SELECT_URL:
        return span_equal(url, selector->text);
    case SELECT_PREFIX:
        return span_starts_with(url, selector->text);
    case SELECT_HOST:
        return url_host_matches(url_host_in(url), selector->text);
    case SELECT_ALL:
        break;
    }
    return true;
}
