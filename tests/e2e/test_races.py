"""Purges, invalidations and newer responses that meet a fetch or a commit in flight."""

import concurrent.futures
import threading

import pytest

from harness import Reply, cases, fresh, noise, stale

pytestmark = pytest.mark.threaded

OLD = noise(300_000)

removals = cases(
    "remove",
    by_url=lambda larder, url: larder.purge(url=url),
    by_prefix=lambda larder, url: larder.purge(prefix=url[:-1]),
    by_host=lambda larder, url: larder.purge(host="127.0.0.1"),
    of_all=lambda larder, url: larder.purge(all="true"),
    by_post=lambda larder, url: larder.get(url, "POST"))


def unless_post(answer):
    return lambda request: Reply() if request.method == "POST" else answer


@pytest.fixture
def larder(start):
    return start(threads=4, collapse_timeout="5m")


@removals
@pytest.mark.parametrize("moment", ["before_the_head", "after_the_head"])
def test_a_removal_during_a_fetch_leaves_nothing_stored(larder, origin, gate, remove, moment):
    slow = [gate, fresh(OLD)] if moment == "before_the_head" else fresh(OLD).interrupted(gate, 1000)
    url = origin.serve(slow, unless_post(fresh(b"new")))
    client = larder.ask(url)
    gate.reached()
    response = client.head() if moment == "after_the_head" else None
    remove(larder, url)
    gate.open()
    assert (response or client.head()).body == OLD
    assert larder.get(url, cache_control="only-if-cached").status == 504
    larder.restart()
    assert larder.get(url).body == b"new"


@cases("before_head", before_the_head=True, after_the_head=False)
def test_nobody_joins_a_doomed_fetch_and_its_successor_is_kept(larder, origin, gate, before_head):
    slow = [gate, fresh(OLD)] if before_head else fresh(OLD).interrupted(gate, 1000)
    url = origin.serve(slow, fresh(b"new"))
    client = larder.ask(url)
    gate.reached()
    larder.purge(url=url)
    assert larder.get(url).body == b"new"
    gate.open()
    assert client.response().body == OLD
    hit = larder.get(url)
    assert (hit.outcome, hit.body) == ("hit", b"new")


@cases("answer", unchanged=fresh(status=304), changed=fresh(b"changed"))
@pytest.mark.parametrize("directives", ["max-age=100", "max-age=100, stale-while-revalidate=500"],
                         ids=["in_front", "behind"])
def test_a_revalidation_does_not_bring_back_what_was_purged(larder, origin, gate, answer,
                                                            directives):
    url = origin.serve(stale(OLD, cache_control=directives), [gate, answer], fresh(b"new"))
    larder.get(url)
    client = larder.ask(url)
    gate.reached()
    assert larder.purge(url=url) == 1
    gate.open()
    assert client.response().status == 200
    larder.settle(fills=0, objects=0)
    assert larder.get(url).body == b"new"


def test_a_purge_of_something_else_dooms_nothing(larder, origin, gate):
    url = origin.serve([gate, fresh()], path="/kept")
    client = larder.ask(url)
    gate.reached()
    larder.purge(prefix=origin.url("/kept/"))
    larder.purge(host="other.test")
    larder.purge(url=url, dry_run="true")
    gate.open()
    client.response()
    assert larder.get(url).outcome == "hit"


@removals
def test_a_removal_holds_on_every_reactor_from_the_moment_it_is_answered(larder, origin, remove):
    version = 0
    url = origin.serve(unless_post(lambda request: fresh(b"%d" % version)))
    clients = [larder.connect() for _ in range(4)]
    for version in range(20):
        for client in clients:
            client.ask(url)
        assert [int(client.response().body) for client in clients] == [version] * 4
        remove(larder, url)
    assert sum(request.method == "GET" for request in origin.requests) == 20


def test_no_request_falls_between_a_fill_and_its_entry(larder, origin):
    """Four clients ask without a pause while each object passes from fetch to fill to store."""
    def ask_until_committed(client, url, size, committed):
        while not committed.is_set():
            assert len(client.get(url).body) == size

    clients = [larder.connect() for _ in range(4)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for number in range(12):
            committed, size = threading.Event(), 100_000 if number % 2 else 10
            url = origin.serve(fresh(bytes(size)))
            askers = [pool.submit(ask_until_committed, client, url, size, committed)
                      for client in clients]
            try:
                larder.settle(objects=number + 1, fills=0)
            finally:
                committed.set()
            for asker in askers:
                asker.result()
    assert len(origin.requests) == 12


@cases("first, late", response=([], fresh(b"old")),
       validation=([stale(b"old")], fresh(status=304, etag='"one"', x_late="1")))
def test_an_earlier_fetch_does_not_replace_a_newer_entry(start, origin, gate, first, late):
    larder = start(collapse_timeout="1s")
    url = origin.serve(*first, [gate, late], fresh(b"new", etag='"two"'))
    for _ in first:
        larder.get(url)
    slow = larder.ask(url)
    gate.reached()
    assert larder.get(url, cache_control="no-cache").body == b"new"
    gate.open()
    assert slow.response().status == 200
    for restarted in False, True:
        if restarted:
            larder.restart()
        hit = larder.get(url)
        assert (hit.outcome, hit.body, hit["ETag"], hit["X-Late"]) == ("hit", b"new", '"two"', None)


@cases("size, count", in_a_segment=(60_000, 150), in_a_file=(12_000_000, 1))
def test_a_slow_reader_keeps_its_bytes_when_the_space_is_reused(larder, origin, size, count):
    old, new = noise(size, 1), noise(size, 2)
    url = origin.serve(fresh(old), fresh(new))
    larder.get(url)
    larder.settle(objects=1, fills=0)
    slow = larder.connect(window=4096)
    slow.send(slow.encode(url) * count)
    first = slow.head()
    for _ in range(3):
        larder.purge(url=url)
        assert larder.get(url).body == new
    assert first.body == old
    assert all(slow.response().body in (old, new) for _ in range(count - 1))


@cases("later", gone=Reply(b"later", 410), private=Reply(b"later", cache_control="no-store"))
def test_an_earlier_fetch_does_not_outlive_a_later_unstored_response(larder, origin, gate, later):
    url = origin.serve(fresh(b"earlier").interrupted(gate, 2), later)
    earlier = larder.ask(url).head()
    assert larder.get(url, cache_control="no-cache").body == b"later"
    gate.open()
    earlier.finish()
    assert larder.get(url).body == b"later"


@pytest.mark.parametrize("other", [{"method": "HEAD"}, {"range": "bytes=1-2"},
                                   {"if_none_match": '"a"'}], ids=str)
def test_other_requests_do_not_make_an_uncacheable_url_queue_again(start, origin, gate, other):
    larder = start(collapse_timeout="1h")
    unstored = Reply(cache_control="no-store")
    url = origin.serve(unstored, unstored, [gate, unstored])
    larder.get(url)
    larder.get(url, **other)
    larder.ask(url)
    gate.reached()
    larder.ask(url)
    gate.reached(2)


def test_stalled_fills_do_not_stop_others_being_stored(larder, origin, gate):
    paused = fresh(b"x" * 300_000).interrupted(gate, 250_000)
    for _ in range(280):
        client = larder.ask(origin.serve(paused))
        client.head().first(250_000)
        client.close()
    for body in b"small", b"x" * 300_000:
        url = origin.serve(fresh(body))
        larder.get(url)
        assert larder.get(url).outcome == "hit"
