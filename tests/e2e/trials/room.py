"""cache-size, eviction, and downloads that compete for room."""

import concurrent.futures
import itertools
import random

from harness import Gate, Larder, Origin, Response, Truncated, fresh, hang_up, noise

from .goods import KIB, Figures, Warehouse, cache_of, count_stored, stock, watch_disk_use

CLIENTS = 4


def _stock_together(larder: Larder, urls: list[str]) -> None:
    with concurrent.futures.ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(lambda each: stock(larder, urls[each::CLIENTS]), range(CLIENTS)))


def churn(larder: Larder, origin: Warehouse, turns: int) -> Figures:
    """Writes that many times cache-size, in objects that grow and then shrink again."""
    size = larder.stats()["capacity"]
    longest = [16 * KIB, 64 * KIB, size // 64, size // 4, 32 * KIB]
    chance, numbers = random.Random(1), itertools.count()
    with watch_disk_use(larder) as readings:
        for limit in longest:
            count = 2 * turns * size // len(longest) // limit
            urls = [origin.item(str(next(numbers)), chance.randrange(limit)) for _ in range(count)]
            _stock_together(larder, urls)
            stock(larder, last := [origin.item(str(next(numbers)), limit)])
            assert count_stored(larder, last), f"it no longer stores objects of {limit} bytes"
    assert max(readings) <= 1.1 * size, f"{max(readings)} bytes on disk"
    written, database = next(numbers), (cache_of(larder) / "data.mdb").stat().st_size
    return {"objects written": written,
            "stored, %": 100 * larder.stats()["stored"] / written,
            "most on disk, % of cache-size": 100 * max(readings) / size,
            "database, % of cache-size": 100 * database / size}


def scan_past_hot_set(larder: Larder, origin: Warehouse, object_size: int) -> Figures:
    """The hot set is a tenth of cache-size, and is not asked for during the scan."""
    count = larder.stats()["capacity"] // object_size
    hot = [origin.item(f"hot/{number}", object_size) for number in range(count // 10)]
    stock(larder, hot)
    stock(larder, hot)
    # In parts, since bodies that still wait for the disk take room from everything else.
    for part in range(10):
        names = (f"scan/{part}/{number}" for number in range(count // 2 + 1))
        _stock_together(larder, [origin.item(name, object_size) for name in names])
    kept = 100 * count_stored(larder, hot) / len(hot)
    assert kept >= 90, f"{kept}% of the hot set is left"
    return {"hot objects": len(hot), "kept, %": kept}


def _download(larder: Larder, url: str) -> Response | None:
    """None if it was cut short."""
    try:
        return larder.get(url)
    except Truncated:
        return None


def download_past_hot_set(larder: Larder, goods: Warehouse, kind: str) -> Figures:
    """Four downloads at once, beside a hot set that is a quarter of cache-size. They are "whole" or
    "cut" and each 35% of cache-size, or "oversized": chunked, and above max-object-size."""
    size = larder.stats()["capacity"]
    hot = [goods.item(f"hot/{number}", size // 200) for number in range(50)]
    stock(larder, hot)
    stock(larder, hot)
    length = size * (50 if kind == "oversized" else 35) // 100
    bodies, gate = [noise(length, number) for number in range(CLIENTS)], Gate()
    with (Origin() as origin, watch_disk_use(larder) as readings,
          concurrent.futures.ThreadPoolExecutor(CLIENTS) as pool):
        # None ends until all have only their last byte to come.
        urls = [origin.serve(fresh(body, chunked=kind == "oversized").interrupted(
            [gate, hang_up if kind == "cut" else None], length - 1)) for body in bodies]
        downloads = [pool.submit(_download, larder, url) for url in urls]
        try:
            gate.reached(CLIENTS)
        finally:
            gate.open()
        responses = [download.result() for download in downloads]
        larder.settle(fills=0)
    kept = count_stored(larder, hot)
    assert kept == len(hot), f"{kept} of the hot set are left"
    stored = 0
    for url, body, response in zip(urls, bodies, responses):
        whole = response is not None and response.body == body
        assert response is None if kind == "cut" else whole, f"wrong answer for {url}"
        again = larder.get(url, cache_control="only-if-cached")
        if again.status == 200:
            assert again.body == body, f"wrong hit for {url}"
            stored += 1
        elif response and kind == "whole":
            assert response.cache.get("detail") == "busy", response
    assert stored == (2 if kind == "whole" else 0), f"{stored} downloads were stored"
    assert max(readings) <= 1.05 * size, f"{max(readings)} bytes on disk"
    return {"hot objects kept": kept, "downloads stored": stored,
            "most on disk, % of cache-size": 100 * max(readings) / size}
