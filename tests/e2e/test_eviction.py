"""cache-size: what stays, what makes way, and how an operator can tell."""

import json

import pytest

from harness import eventually
from trials import room
from trials.goods import KIB, MIB, Warehouse, count_stored, disk_use, stock


@pytest.fixture
def goods():
    with Warehouse() as server:
        yield server


@pytest.mark.threaded
def test_the_disk_bound_holds_as_objects_grow_and_shrink(start, goods):
    room.churn(start(cache_size="4M"), goods, turns=5)


def test_a_scan_leaves_the_hot_set(start, goods):
    room.scan_past_hot_set(start(cache_size="4M"), goods, 80 * KIB)


@pytest.mark.threaded
@pytest.mark.parametrize("kind", ["whole", "oversized", "cut"])
def test_large_downloads_at_once_leave_the_hot_set(start, goods, kind):
    room.download_past_hot_set(start(cache_size="32M"), goods, kind)


def test_raising_the_size_keeps_everything_and_lowering_it_takes_effect(start, goods):
    larder = start(cache_size="32M")
    urls = [goods.item(str(n), 30 * KIB if n % 4 else 200 * KIB) for n in range(200)]
    stock(larder, urls)
    larder.restart(cache_size="64M")
    assert larder.stats()["objects"] == len(urls)
    larder.restart(cache_size="4M")
    assert disk_use(larder) <= 1.1 * 4 * MIB
    assert count_stored(larder, urls[-8:]) == 8


def overflow(larder, goods, size):
    """Stores more than fits, and returns the last URL that was evicted."""
    urls = [goods.item(str(number), size) for number in range(5 * MIB // size)]
    for url in urls:
        stock(larder, [url])
    return [url for url in urls if not larder.explain(url)["stored"]][-1]


@pytest.mark.parametrize("size", [60 * KIB, 300 * KIB])
def test_a_miss_says_that_its_object_was_evicted(start, goods, size):
    larder = start(cache_size="4M", threads=1, access_log_format="json")
    url = overflow(larder, goods, size)
    assert larder.explain(url)["evicted"] is True
    before = larder.stats()
    assert larder.get(url).cache.items() >= {
        "fwd": "uri-miss", "stored": True, "detail": "evicted"}.items()
    larder.settle(miss_reasons={**before["miss_reasons"], "evicted": 1})
    assert 'larder_miss_reasons_total{reason="evicted"} 1\n' in larder.admin("/metrics").text
    log = larder.settings["access_log"]
    eventually(lambda: log.read_text().count("\n") > before["requests"], "its line in the log")
    assert json.loads(log.read_text().splitlines()[-1])["reason"] == "evicted"


def test_what_was_purged_or_never_stored_was_not_evicted(start, goods):
    larder = start(cache_size="4M")
    stock(larder, [once_evicted := overflow(larder, goods, 60 * KIB), new := goods.item("a", KIB)])
    assert [larder.purge(url=url) for url in (once_evicted, new)] == [1, 1]
    for url in once_evicted, new, goods.item("never", KIB):
        assert larder.explain(url)["evicted"] is False
        response = larder.get(url)
        assert (response.outcome, response.cache.get("detail")) == ("uri-miss", None)
