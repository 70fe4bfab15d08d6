"""Who may have a stored response, and which bodies are trusted to be whole."""

import pathlib
import tarfile

import pytest

from harness import Origin, Reply, cases, fresh, hang_up
from trials.doubtful import CUT, LONG, OLD, PERSONAL, SOUND
from trials.samples import ORIGIN

TOKENS = ["Private-Token", "X-API-Key", "apikey", "X-Auth-Email", "X-Authorization",
          "X-Session-Id", "Cf-Access-Jwt-Assertion", "X-JFrog-Art-Api", "X-Amz-Security-Token",
          "X-ApiKeys", "X-TokenId", "X-FTL-SID", "X-Pwd", "DPoP", "Remote-User", "X-WSSE"]
ANY_AGE = {"cache_control": "max-stale, stale-if-error=2000000000"}


def personal(name, **fields):
    """A page for whoever is named in that field, from an origin that believes any date."""
    def answer(request):
        if "If-Modified-Since" in request:
            return Reply(status=304)
        return Reply((request[name] or "nobody").encode(), **fields)

    return answer


@cases("fields", guess={"last_modified": OLD}, lifetime={"cache_control": LONG},
       etag={"etag": '"a"'}, lenient={"cache_control": "max-age=0, stale-while-revalidate=99"},
       varied_otherwise={"cache_control": LONG, "vary": "Accept"},
       checked_by_date={"cache_control": "must-revalidate", "last_modified": OLD})
def test_a_token_in_any_field_keeps_a_response_to_its_user(larder, origin, fields):
    urls = {name: origin.serve(personal(name, **fields)) for name in TOKENS}
    for name, url in urls.items():
        assert "stored" not in larder.get(url, **{name: "ann"}).cache, name
        assert larder.get(url, **{name: "bob"}).text == "bob"
    origin.go_down()
    assert {larder.get(url, **ANY_AGE).status for url in urls.values()} == {502}


def test_a_token_does_not_get_the_anonymous_page(larder, origin):
    url = origin.serve(personal("X-API-Key", cache_control=LONG))
    answers = [larder.get(url, x_api_key=key) for key in (None, "ann", None)]
    assert [answer.text for answer in answers] == ["nobody", "ann", "nobody"]
    assert (answers[2].outcome, len(origin.requests)) == ("hit", 2)


def test_a_token_that_vary_names_has_a_variant_of_its_own(larder, origin):
    url = origin.serve(personal("X-API-Key", cache_control=LONG, vary=["Accept", "x-api-key"]))
    for outcomes in ("uri-miss", "vary-miss"), ("hit", "hit"):
        answers = [larder.get(url, x_api_key=key) for key in ("ann", "bob")]
        assert [each.text for each in answers] == ["ann", "bob"]
        assert tuple(each.outcome for each in answers) == outcomes
    second_token = larder.get(url, x_api_key="ann", private_token="cat")
    assert second_token.cache["detail"] == "authorization" and len(origin.requests) == 3


def test_fields_that_only_look_like_tokens_get_hits(larder, origin):
    url = origin.serve(fresh())
    larder.get(url)
    for name in ("npm-auth-type", "npm-session", "X-Keyboard", "X-Author", "X-GitHub-Api-Version",
                 "Sec-Fetch-User", "X-Amz-User-Agent", "X-Bypass", "X-Pub-Session-ID"):
        assert larder.get(url, **{name: "1"}).outcome == "hit", name


@cases("fields", guess={"last_modified": OLD}, etag={"etag": '"a"'})
def test_an_unknown_field_may_be_a_credential_too(larder, origin, fields):
    online, offline = (origin.serve(personal("X-Access-Code", **fields)) for _ in range(2))
    for url in online, offline:
        assert larder.get(url, x_access_code="ann").text == "ann"
    assert larder.get(online).text == "nobody"
    origin.go_down()
    assert larder.get(offline, **ANY_AGE).status == 502


def test_a_strangers_head_does_not_make_a_response_public(larder, origin):
    mine = Reply(b"ann", cache_control="no-cache, must-revalidate, max-age=60", etag='"ann"',
                 last_modified=OLD)
    url = origin.serve(mine, fresh(b"log in", chunked=True, last_modified=OLD))
    assert larder.get(url, authorization="Bearer ann").cache["stored"]
    larder.get(url, "HEAD")
    assert larder.get(url).text == "log in"


def test_one_users_confirmation_leaves_a_public_copy_public(larder, origin):
    url = origin.serve(Reply(cache_control="public, max-age=0", etag='"a"'), Reply(status=304))
    larder.get(url)
    assert larder.get(url, cookie="a").cache["fwd-status"] == "304"
    origin.go_down()
    assert larder.get(url).text == "hello"


def test_a_revalidation_that_cannot_be_stored_still_ends_the_old_copy(larder, origin):
    lenient = {"cache_control": "max-age=0, stale-while-revalidate=999"}
    url = origin.serve(Reply(b"old", **lenient), Reply(b"new", **lenient))
    assert [larder.get(url, cookie=cookie).text for cookie in (None, "a")] == ["old", "old"]
    larder.settle(background_fetches=1)
    assert larder.get(url, cookie="a").text == "new"


def test_a_password_in_the_url_is_a_credential(larder, origin):
    url = origin.serve(fresh(b"first"), fresh(b"second"))
    first = larder.get(url.replace("//", "//ann:secret@"))
    assert first.cache["detail"] == "authorization"
    assert b"secret" not in origin.connections[0].received
    assert larder.get(url).text == "second"


@cases("asked", cookie={"cookie": "a"}, login={"authorization": "Bearer a"}, token={"x_token": "a"})
@cases("directives", guess="public", lenient="public, max-age=0, stale-while-revalidate=999",
       forgiving="public, max-age=0, stale-if-error=999")
def test_without_a_lifetime_it_is_served_only_when_the_origin_confirms_it(larder, origin, asked,
                                                                          directives):
    url = origin.serve(Reply(cache_control=directives, last_modified=OLD), Reply(status=503),
                       hang_up, hang_up, Reply(status=304))
    assert larder.get(url, **asked).cache["stored"]
    assert [larder.get(url, **ANY_AGE).status for _ in range(2)] == [503, 502]
    assert larder.get(url, cache_control="only-if-cached, max-stale").status == 504
    confirmed = larder.get(url, **asked)
    assert (confirmed.text, confirmed.cache["fwd-status"]) == ("hello", "304")


@cases("asked", with_a_cookie={"cookie": "a"}, without={})
@cases("directive", lenient="stale-while-revalidate=60", forgiving="stale-if-error=60")
def test_a_page_that_sets_a_cookie_needs_a_lifetime(larder, origin, asked, directive):
    url = origin.serve(personal("Cookie", set_cookie="id=1",
                                cache_control=f"max-age=0, {directive}"))
    assert larder.get(url, **asked).cache["detail"] == "set-cookie"
    assert larder.get(url, cookie="b").text == "b"


def whole_or_confirmed(request):
    if "If-None-Match" in request or "If-Modified-Since" in request:
        return Reply(status=304, etag='"whole"')
    return Reply(b"the first part and the rest", etag='"whole"', chunked=True)


def test_a_body_that_ends_by_a_close_needs_a_lifetime(larder, origin):
    url = origin.serve([CUT, hang_up], whole_or_confirmed)
    assert larder.get(url).cache["detail"] == "no-length"
    assert larder.get(url).text == "the first part and the rest"


def test_and_is_then_never_confirmed(larder, origin):
    url = origin.serve([CUT.replace(b"ETag", b"Cache-Control: max-age=999\r\nETag"), hang_up],
                       whole_or_confirmed)
    assert larder.get(url).cache["stored"]
    assert "stored" not in larder.get(url, "HEAD", cache_control="no-cache").cache
    assert larder.get(url, cache_control="no-cache").text == "the first part and the rest"


def test_nor_is_the_copy_that_a_client_has_of_it(larder, origin):
    url = origin.serve([CUT.replace(b"ETag", b"Cache-Control: max-age=999\r\nETag"), hang_up],
                       whole_or_confirmed)
    larder.get(url)
    assert larder.get(url, if_none_match='"whole"').status == 200
    reloaded = larder.get(url, if_none_match='"whole"', cache_control="max-age=0")
    assert (reloaded.status, reloaded.text) == (200, "the first part and the rest")


@cases("head", icy=b"ICY 200 OK\r\nContent-Length: 15",
       chunks_and_a_length=b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\nTransfer-Encoding: chunked")
def test_an_irregular_response_is_not_stored(larder, origin, head):
    url = origin.serve([head + b"\r\nCache-Control: max-age=999\r\n\r\n5\r\nhello\r\n0\r\n\r\n",
                        hang_up], fresh(b"second"))
    assert larder.get(url).cache["detail"] == "irregular"
    assert larder.get(url).text == "second"


@pytest.fixture
def upgraded(start, tmp_path):
    """Starts on what version 0.1.0 stored. A parent stands in for the origin of those URLs."""
    with tarfile.open(pathlib.Path(__file__).parent / "fixtures/cache-doubtful.tar.xz") as archive:
        archive.extractall(tmp_path)
    with Origin() as parent:
        yield parent, lambda *text, **settings: start(*text, cache_dir=tmp_path / "cache",
                                                      parent=parent.authority, **settings)


@cases("settings", online={}, offline={"offline": "yes"})
def test_what_was_stored_before_is_kept_from_strangers_too(upgraded, settings):
    parent, start = upgraded
    parent.go_down()
    larder = start(**settings)
    assert larder.stats()["objects"] == len(PERSONAL) + len(SOUND) + 1
    for path in PERSONAL:
        for stranger in {}, {"private_token": "bob"}, {"cookie": "user=bob"}:
            response = larder.get(ORIGIN + path, **stranger, **ANY_AGE)
            assert response.status == (504 if settings else 502), path
    for path, (asked, _) in SOUND.items():
        assert larder.get(ORIGIN + path, **asked).outcome == "hit"


def test_a_cut_body_that_was_stored_before_is_fetched_again(upgraded):
    parent, start = upgraded
    parent.serve(whole_or_confirmed, path=ORIGIN + "/cut")
    assert start().get(ORIGIN + "/cut").text == "the first part and the rest"


def test_a_new_rule_does_not_have_an_old_response_confirmed_by_date(upgraded):
    parent, start = upgraded
    parent.serve(personal("Private-Token"), path=ORIGIN + "/token-guess")
    larder = start("[rule a]\nlifetime = 1s\nrecheck-authorization = yes\n")
    assert larder.get(ORIGIN + "/token-guess").text == "nobody"
