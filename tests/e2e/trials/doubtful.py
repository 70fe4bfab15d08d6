"""Responses that version 0.1.0 stored and should not have. That version wrote the archive, from
tests/e2e:

    LARDER=path/to/larder python3 -m trials.doubtful fixtures/cache-doubtful.tar.xz
"""

import sys

from harness import Reply, hang_up, http_date
from trials.samples import writing_archive

OLD = "Wed, 01 Jan 2020 00:00:00 GMT"
LONG = "max-age=2000000000"
TOKEN, COOKIE = {"private_token": "ann"}, {"cookie": "user=ann"}

# For each path, the fields of the request and of the response.
PERSONAL = {
    "/token-guess": (TOKEN, {"last_modified": OLD}),
    "/token-etag": (TOKEN, {"etag": '"ann"'}),
    "/token-lifetime": (TOKEN, {"cache_control": LONG}),
    "/login-guess": ({"authorization": "Bearer ann"},
                     {"cache_control": "public", "last_modified": OLD}),
    "/cookie-lenient": (COOKIE, {"cache_control": "max-age=0, stale-while-revalidate=2000000000",
                                 "set_cookie": "user=ann"}),
    "/token-varied": (TOKEN, {"cache_control": LONG, "vary": "Private-Token"}),
}
SOUND = {
    "/cookie-public": (COOKIE, {"cache_control": f"public, {LONG}"}),
}
CUT = f'HTTP/1.1 200 OK\r\nETag: "whole"\r\nLast-Modified: {OLD}\r\n\r\nthe first pa'.encode()

if __name__ == "__main__":
    with writing_archive(sys.argv[1], len(PERSONAL) + len(SOUND) + 1) as (larder, origin):
        for path, (asked, fields) in (PERSONAL | SOUND).items():
            larder.get(origin.serve(Reply(b"ann", date=http_date(), **fields), path=path), **asked)
        larder.get(origin.serve([CUT, hang_up], path="/cut"))
