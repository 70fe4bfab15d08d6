"""How much of cache-size is bodies, and how much is written to keep them."""

import contextlib
import dataclasses
import lzma
import os
import pathlib
import random
import shutil
import struct
import subprocess
import time
from typing import Callable, Iterator, NamedTuple

from harness import Larder
from origin import run_origin
from scale import load_until, nth_url
from trials.goods import KIB, MIB, Figures, Warehouse, cache_of, get_all, stock, watch_disk_use
from workloads import WORKLOADS

LEAST_SHARE = {KIB: 45, 16 * KIB: 85, 100 * KIB: 90}  # % of cache-size, by the size of the objects
PHASES = [("16 KiB", 16 * KIB), ("10 MiB", 10 * MIB), ("16 KiB again", 16 * KIB)]
ENDLESS = 10 ** 9  # so many URLs that none comes twice
ENOUGH_HITS = 20_000  # for a standard error below 0.7% of the share


class Supply(NamedTuple):
    """With any query, the URL gives this body."""

    url: str
    body: bytes


@contextlib.contextmanager
def _supply(size: int) -> Iterator[Supply]:
    workload = dataclasses.replace(WORKLOADS["miss-16k"], size=size, files=1)
    with run_origin(workload) as origin:
        yield Supply(origin.url(workload.path(0)), origin.body(0))


def _pour(larder: Larder, supply: Supply, count: int, turns: float) -> float:
    """Has it store that many times cache-size. Returns the most on disk, in % of cache-size."""
    before = larder.stats()
    target = before["stored"] + int(turns * before["capacity"] / len(supply.body))
    with watch_disk_use(larder) as readings:
        load_until(larder, supply.url, count, "stored", target)
        larder.settle(fills=0, connections=0)
    return float(100 * max(readings) / before["capacity"])


def _share(larder: Larder, supply: Supply, count: int, asked: int) -> float:
    """The % of cache-size that hits, of the first URLs that were asked for. It tries them in random
    order, until it has had them all or enough hits."""
    turns = random.Random(1).sample(range(1, asked + 1), asked)
    requests = ((nth_url(supply.url, count, turn), {"cache_control": "only-if-cached"})
                for turn in turns)
    tried = hits = 0
    for response in get_all(larder, requests):
        tried += 1
        if response.status != 504:
            assert (response.status, response.body) == (200, supply.body), response
            hits += 1
        if hits == ENOUGH_HITS:
            break
    return float(100 * hits / tried * asked * len(supply.body) / larder.stats()["capacity"])


def fill(start: Callable[..., Larder], cache_size: str) -> Figures:
    figures, kept = {}, True
    for size, least in LEAST_SHARE.items():
        larder = start(cache_size=cache_size, access_log="off")
        with _supply(size) as supply:
            most = _pour(larder, supply, ENDLESS, 1.5)
        stats = larder.stats()
        share = _share(larder, supply, ENDLESS, stats["requests"])
        larder.stop()
        shutil.rmtree(cache_of(larder))
        name = f"{size // KIB} KiB"
        figures |= {f"{name}: bodies that hit, % of cache-size": share,
                    f"{name}: by Larder's count": 100 * stats["objects"] * size / stats["capacity"],
                    f"{name}: most on disk, % of cache-size": most}
        kept &= share >= least and most <= 105
    assert kept, figures
    return figures


def shift(larder: Larder) -> Figures:
    """Each phase goes round as many URLs as nearly fit, so that they come to count as wanted, and
    then round twice what fits."""
    figures: Figures = {}
    poured: list[tuple[Supply, int]] = []
    totals, peaks = [], []
    with contextlib.ExitStack() as origins:
        for name, size in PHASES:
            supply = origins.enter_context(_supply(size))
            poured.append((supply, count := 2 * larder.stats()["capacity"] // size))
            wanted = 2 * count // 5
            load_until(larder, supply.url, wanted, "hits", larder.stats()["hits"] + 10 * wanted)
            peaks.append(_pour(larder, supply, count, 2))
            shares = [_share(larder, supply, count, count) for supply, count in poured]
            totals.append(sum(shares))
            figures |= {f"{name}: bodies that hit, % of cache-size": sum(shares),
                        f"{name}: those of this phase": shares[-1]}
            assert shares[-1] > sum(shares) / 2, f"the cache did not follow the traffic: {figures}"
            larder.restart()  # which forgets the hits that measuring made
    figures["most on disk, % of cache-size"] = max(peaks)
    assert abs(totals[-1] - totals[0]) <= 5 and max(peaks) <= 105, figures
    return figures


def _written(disk: pathlib.Path) -> int:
    """By the device's count, which takes in the file system's journal. A process's own count takes
    a large page of the page cache for written when a part of it is."""
    subprocess.run(["sync", "--file-system", disk], check=True)
    device = disk.stat().st_dev
    counts = pathlib.Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat").read_text()
    return int(counts.split()[6]) * 512


def bytes_written(start: Callable[..., Larder], origin: Warehouse, trace: pathlib.Path,
                  disk: pathlib.Path) -> Figures:
    """One client replays the trace. The pace is reported, since each commit has a fixed cost."""
    keys, size = trace.read_bytes(), 16 * KIB
    keys = lzma.decompress(keys) if trace.suffix == ".xz" else keys
    urls = [origin.item(str(key), size) for key, in struct.iter_unpack(">I", keys)]
    figures, ratios = {}, []
    for mebibytes in 16, 64, 256:
        larder = start(cache_size=f"{mebibytes}M", cache_dir=disk / str(mebibytes),
                       access_log="off")
        before, began = _written(disk), time.monotonic()
        stock(larder, urls)
        stats, name = larder.stats(), f"{mebibytes} MiB"
        ratios.append((_written(disk) - before) / (stats["stored"] * size))
        figures |= {f"{name}: bytes written for each one stored": ratios[-1],
                    f"{name}: hits, %": 100 * stats["hits"] / len(urls),
                    f"{name}: requests a second": len(urls) // (time.monotonic() - began)}
        larder.stop()
    assert min(ratios) > 0.5, f"the writes were not counted: {figures}"
    assert max(ratios) <= 1.5, figures
    return figures
