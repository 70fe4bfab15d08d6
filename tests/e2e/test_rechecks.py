"""Sharing responses to requests with credentials, under recheck-authorization."""

import pytest

from harness import Reply, cases, fresh, hang_up, noise

RECHECK = "[rule a]\ncache = immutable\nfollow-redirects = yes\nrecheck-authorization = yes\n"
ALICE, BOB, EVE = ({"authorization": f"Bearer {name}"} for name in ("alice", "bob", "eve"))
REFUSAL = Reply(b"who?", 401, www_authenticate="Bearer")


def members_only(step, refusal=REFUSAL):
    members = ("Bearer alice", "Bearer bob")
    return lambda request: step if request["Authorization"] in members else refusal


def seen(origin):
    return [(request.method, request["Authorization"]) for request in origin.requests]


@pytest.mark.parametrize("size", [10, 200_000])
def test_a_stored_body_is_shared_once_the_origin_accepts_the_client(start, origin, size):
    larder = start(RECHECK)
    body = noise(size)
    url = origin.serve(members_only(fresh(body, cache_control="public, max-age=99")))
    larder.get(url, **ALICE)
    for stranger in [EVE, {}]:
        response = larder.get(url, **stranger)
        assert (response.status, response.body) == (401, b"who?")
    origin.requests.clear()
    response = larder.get(url, range="bytes=2-", **BOB)
    assert response.outcome == "hit" and response.body == body[2:]
    assert seen(origin) == [("HEAD", "Bearer bob")] and "Range" not in origin.requests[0]


@cases(
    "refusal",
    hidden=fresh(b"none", 404),
    failing=Reply(b"oops", 503),
    hanging_up=hang_up,
    login_page=Reply(b"please log in"),
    unmeasured_login_page=Reply(b"log in", chunked=True, content_type="text/html"),
    redirect_to_a_login_page=Reply(status=302, location="/login"),
    another_version=Reply(b"public", etag='"other"'),
)
def test_only_an_answer_about_the_same_object_counts(start, origin, refusal):
    larder = start(RECHECK)
    origin.serve(Reply(b"log in", chunked=True, content_type="text/html"), path="/login")
    url = origin.serve(members_only(Reply(b"secret", etag='"s"'), refusal))
    larder.get(url, **ALICE)
    assert b"secret" not in larder.get(url, **EVE).body
    assert larder.get(url, **BOB).body == b"secret"


@cases(
    "fields",
    unmeasured=dict(chunked=True, content_type="application/json"),
    page_of_equal_length=dict(content_type="text/html; charset=utf-8"),
)
def test_what_may_be_made_for_each_user_is_not_taken_for_one_object(start, origin, fields):
    larder = start(RECHECK)
    url = origin.serve(lambda request: Reply(request["Authorization"].encode(), **fields))
    larder.get(url, **BOB)
    assert larder.get(url, **EVE).text == "Bearer eve"


@cases(
    "mode, said, asked",
    max_stale=("revalidate", None, "max-stale"),
    while_revalidating=("standard", "max-age=1, stale-while-revalidate=999", None),
)
def test_a_head_does_not_vouch_for_a_stale_copy(start, origin, mode, said, asked):
    larder = start(RECHECK.replace("immutable", mode))
    url = origin.serve(lambda request: Reply(request["Authorization"].encode(), cache_control=said,
                                             age=5))
    assert larder.get(url, **BOB).cache["stored"]
    assert larder.get(url, cache_control=asked, **EVE).text == "Bearer eve"


def test_tokens_in_fields_of_their_own_are_credentials_too(start, origin):
    larder = start(RECHECK)
    for name in "Private-Token", "JOB-TOKEN", "X-JFrog-Art-Api", "X-Api-Key", "X-NuGet-ApiKey":
        url = origin.serve(lambda request: Reply(b"secret") if name in request else REFUSAL)
        assert larder.get(url, **{name: "1"}).cache["stored"]
        assert larder.get(url).status == 401, name
        assert larder.get(url, **{name: "2"}).outcome == "hit"
    url = origin.serve(Reply())
    larder.get(url, npm_auth_type="web")
    origin.go_down()
    assert larder.get(url).outcome == "hit"


@pytest.mark.threaded
def test_a_fill_is_guarded_as_the_store_is(start, origin, gate):
    larder = start(RECHECK)
    reply = Reply(noise(200_000))
    url = origin.serve([gate, reply], members_only(reply))
    first = larder.ask(url, **ALICE)
    gate.reached()
    bob, eve = larder.ask(url, **BOB), larder.ask(url, **EVE)
    larder.settle(waiting=2)
    gate.open()
    assert first.response().body == reply.body and bob.response().body == reply.body
    assert eve.response().status == 401
    assert ("GET", "Bearer bob") not in seen(origin)


def test_a_growing_fill_is_not_shared_while_the_origin_fails(start, origin, gate):
    larder = start(RECHECK)
    url = origin.serve(Reply(b"secret").interrupted(gate, 3), hang_up)
    first = larder.ask(url, **ALICE).head()
    assert larder.get(url, **EVE).status == 502
    gate.open()
    assert first.finish().body == b"secret"


@pytest.mark.parametrize("mode", ["immutable", "revalidate"])
@pytest.mark.parametrize("owner", [ALICE, {"cookie": "user=alice"}], ids=["token", "cookie"])
def test_nothing_is_shared_when_the_origin_cannot_be_asked(start, origin, mode, owner):
    larder = start(RECHECK.replace("immutable", mode))
    url = origin.serve(fresh(b"secret", etag='"s"'))
    assert larder.get(url, **owner).cache["stored"]
    assert larder.get(url, cache_control="only-if-cached, max-stale", **owner).status == 504
    origin.go_down()
    for client in [owner, EVE, {"cache_control": "stale-if-error=999"}]:
        assert larder.get(url, **client).status == 502
    larder.restart(offline="yes")
    assert larder.get(url, **owner).status == 504
    larder.configuration.write_text("")
    larder.restart(offline="no")
    assert larder.get(url).status == 502


def test_a_strangers_head_does_not_make_an_index_public(start, origin):
    larder = start(RECHECK.replace("immutable", "revalidate"))
    url = origin.serve(members_only(Reply(b"secret", etag='"s"'), Reply(b"log in")))
    larder.get(url, **ALICE)
    larder.get(url, "HEAD")
    origin.go_down()
    assert larder.get(url).status == 502


def test_what_needed_no_credentials_needs_no_recheck(start, origin):
    larder = start(RECHECK)
    url = origin.serve(Reply())
    assert [larder.get(url).outcome for _ in range(2)] == ["uri-miss", "hit"]
    assert larder.get(url, **ALICE).outcome == "hit"
    assert seen(origin) == [("GET", None), ("HEAD", "Bearer alice")]
