"""Ranges from stored objects, from running fills and from the origin."""

import email
import re

import pytest

from harness import Reply, fresh, hang_up, noise, stale

MODIFIED = "Wed, 01 Jan 2020 00:00:00 GMT"


def ranged(content, **fields):
    """An origin's answer that honours a single range."""
    def answer(request):
        if not (match := re.fullmatch(r"bytes=(\d+)-(\d*)", request["Range"] or "")):
            return fresh(content, etag='"a"', **fields)
        first, last = int(match[1]), int(match[2] or len(content) - 1)
        return fresh(content[first:last + 1], 206, etag='"a"',
                     content_range=f"bytes {first}-{last}/{len(content)}", **fields)

    return answer


def assert_part(response, content, first, last):
    assert response.status == 206
    assert response["Content-Range"] == f"bytes {first}-{last}/{len(content)}"
    assert response.body == content[first:last + 1]


@pytest.fixture(params=[10_000, 1_000_000], ids=["map", "file"])
def content(request):
    return noise(request.param)


@pytest.fixture
def stored(larder, origin, content):
    """The URL of `content`, which the origin is not to be asked for again."""
    url = origin.serve(fresh(content, etag='"a"', last_modified=MODIFIED, content_type="a/b"))
    larder.get(url)
    larder.settle(objects=1, fills=0)
    yield url
    assert len(origin.requests) == 1


def test_single_ranges(larder, stored, content):
    client, end = larder.connect(), len(content) - 1
    for asked, first, last in [("0-0", 0, 0), ("100-8999", 100, 8999), ("5000-", 5000, end),
                               ("-10", end - 9, end), ("-99999999", 0, end), (f"{end}-", end, end),
                               ("7-99999999", 7, end), ("1-2, 99999999-", 1, 2)]:
        assert_part(client.get(stored, range=f"bytes={asked}"), content, first, last)


def test_several_ranges_keep_their_order(larder, stored, content):
    response = larder.get(stored, range="bytes=5000-5999, 0-9, -5")
    assert (response.status, response["Content-Range"]) == (206, None)
    message = email.message_from_bytes(
        f"Content-Type: {response['Content-Type']}\r\n\r\n".encode() + response.body)
    assert message.get_content_type() == "multipart/byteranges" and not message.defects
    size = len(content)
    assert [(part["Content-Type"], part["Content-Range"], part.get_payload(decode=True))
            for part in message.get_payload()] == [
        ("a/b", f"bytes {first}-{last}/{size}", content[first:last + 1])
        for first, last in [(5000, 5999), (0, 9), (size - 5, size - 1)]]


def test_a_range_past_the_end_is_a_416(larder, stored, content):
    client = larder.connect()
    for asked in f"{len(content)}-", "-0", "99999998-99999999":
        response = client.get(stored, range=f"bytes={asked}")
        assert (response.status, response["Content-Range"]) == (416, f"bytes */{len(content)}")
    assert client.get(stored).body == content


def test_invalid_and_abusive_ranges_get_the_whole(larder, stored, content):
    def many(count):
        return "bytes=" + ",".join(f"{at}-{at}" for at in range(0, 2 * count, 2))

    for asked in "bytes=5-1", "bytes=a-b", "lines=1-2", "bytes=0-,0-,0-", many(257):
        response = larder.get(stored, range=asked)
        assert (response.status, response.body) == (200, content), asked
    assert larder.get(stored, range=many(256)).status == 206


def test_if_range_needs_a_strong_match(larder, stored, content):
    for validator in '"a"', MODIFIED:
        assert_part(larder.get(stored, range="bytes=1-2", if_range=validator), content, 1, 2)
    for validator in '"b"', 'W/"a"', "Thu, 02 Jan 2020 00:00:00 GMT":
        response = larder.get(stored, range="bytes=1-2", if_range=validator)
        assert (response.status, response.body) == (200, content), validator


def test_range_means_nothing_for_head_or_for_an_error(larder, origin):
    found, missing = origin.serve(fresh()), origin.serve(fresh(status=404))
    larder.get(found)
    larder.get(missing)
    assert larder.get(found, "HEAD", range="bytes=1-2").status == 200
    response = larder.get(missing, range="bytes=1-2")
    assert (response.status, response.body) == (404, b"hello")


def test_a_range_of_a_stale_object_is_cut_after_validation(larder, origin):
    url = origin.serve(stale(), fresh(status=304))
    larder.get(url)
    assert_part(larder.get(url, range="bytes=1-2"), b"hello", 1, 2)
    assert larder.get(url).body == b"hello"


def test_a_small_range_is_passed_on_and_never_stored_as_the_whole(larder, origin):
    content = noise(1_000_000)
    url = origin.serve(ranged(content))
    assert_part(larder.get(url, range="bytes=0-999"), content, 0, 999)
    whole = larder.get(url)
    assert (whole.outcome, whole.body) == ("uri-miss", content) and "collapsed" not in whole.cache
    assert [request["Range"] for request in origin.requests] == ["bytes=0-999", None]


def test_nor_is_a_multipart_response(larder, origin):
    parts = fresh(b"--x\r\n...\r\n--x--\r\n", 206, content_type="multipart/byteranges; boundary=x")
    url = origin.serve(parts, fresh())
    assert larder.get(url, range="bytes=0-1,3-4").body == parts.body
    assert larder.get(url).body == b"hello"


def test_a_range_from_zero_to_the_end_fills_the_cache(larder, origin, content):
    url = origin.serve(ranged(content))
    first = larder.get(url, range="bytes=0-")
    assert first.status in (200, 206) and first.body == content
    hit = larder.get(url)
    assert (hit.status, hit.outcome, hit["Content-Range"], hit.body) == (200, "hit", None, content)


def test_so_does_an_origin_that_ignores_ranges(larder, origin, content):
    url = origin.serve(fresh(content))
    response = larder.get(url, range="bytes=10-19")
    assert (response.status, response.body) in [(200, content), (206, content[10:20])]
    larder.settle(objects=1)
    assert larder.get(url).body == content and len(origin.requests) == 1


@pytest.mark.threaded
def test_ranges_that_add_up_to_a_tenth_bring_one_fetch_of_the_whole(larder, origin):
    content = noise(1_000_000)
    url = origin.serve(ranged(content))
    for first in range(0, 200_000, 40_000):
        last = first + 39_999
        assert_part(larder.get(url, range=f"bytes={first}-{last}"), content, first, last)
    larder.settle(objects=1)
    hit = larder.get(url, range="bytes=900000-")
    assert_part(hit, content, 900_000, 999_999)
    assert hit.outcome == "hit"
    whole = [request["Range"] in (None, "bytes=0-") for request in origin.requests]
    assert whole[:3] == [False] * 3 and whole.count(True) == 1


def test_but_not_of_what_cannot_be_stored(larder, origin):
    url = origin.serve(ranged(noise(1000), cache_control="private"))
    for _ in range(4):
        larder.get(url, range="bytes=1-900")
    larder.settle(fills=0)
    assert [request["Range"] for request in origin.requests] == ["bytes=1-900"] * 4


@pytest.mark.threaded
def test_a_range_joins_a_running_fill_unless_it_is_far_ahead(larder, origin, gate):
    content = noise(12_000_000)
    url = origin.serve(fresh(content, etag='"a"').interrupted(gate, 1_000_000), ranged(content))
    larder.ask(url).head().first(1_000_000)
    assert_part(larder.get(url, range="bytes=500-999"), content, 500, 999)
    near = larder.ask(url, range="bytes=2000000-2999999").head()
    assert_part(larder.get(url, range="bytes=11999000-"), content, 11_999_000, 11_999_999)
    gate.open()
    assert_part(near, content, 2_000_000, 2_999_999)
    assert [request["Range"] for request in origin.requests] == [None, "bytes=11999000-"]


def test_whole_fetches_that_keep_failing_become_rarer(start, origin):
    larder = start(threads=1)
    part = fresh(b"x" * 100, 206, content_range="bytes 0-99/1000")
    broken = fresh(b"x" * 1000).interrupted(hang_up, 900)
    url = origin.serve(lambda request: part if request["Range"] else broken)
    for _ in range(1 + 2 + 4 + 7):
        larder.get(url, range="bytes=0-99")
        larder.settle(fills=0)
    assert sum(not request["Range"] for request in origin.requests) == 3


@pytest.mark.parametrize("etag, is_kept", [('"a"', True), ('"b"', False), (None, False)])
def test_a_reloaded_range_spares_the_copy_only_if_it_is_a_part_of_it(larder, origin, etag, is_kept):
    url = origin.serve(fresh(b"x" * 1000, etag='"a"'),
                       fresh(b"x" * 10, 206, etag=etag, content_range="bytes 0-9/1000"), Reply())
    larder.get(url)
    larder.get(url, range="bytes=0-9", cache_control="no-cache")
    assert (larder.get(url).outcome == "hit") == is_kept


def test_ranges_far_ahead_of_a_whole_fetch_start_no_second_one(start, origin, gate):
    larder, size = start(threads=1), 20_000_000
    part = fresh(b"x" * 2_000_000, 206, content_range=f"bytes 18000000-19999999/{size}")
    whole = fresh(b"x" * size).interrupted(gate)
    url = origin.serve(lambda request: part if request["Range"] else whole)
    for _ in range(4):
        assert larder.get(url, range="bytes=18000000-").status == 206
        gate.reached()
    gate.open()
    larder.settle(objects=1, fills=0)
    assert sum(not request["Range"] for request in origin.requests) == 1
