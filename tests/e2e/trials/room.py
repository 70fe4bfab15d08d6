"""cache-size, eviction, and a disk that fills up."""

import concurrent.futures
import contextlib
import itertools
import pathlib
import random
import subprocess
import threading
from typing import Iterator

from harness import Client, Larder, eventually

from .goods import KIB, MIB, Figures, Warehouse, cache_of, count_stored, disk_use, fetch, stock

CLIENTS = 4


def _stock_together(larder: Larder, urls: list[str]) -> None:
    with concurrent.futures.ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(lambda each: stock(larder, urls[each::CLIENTS]), range(CLIENTS)))


@contextlib.contextmanager
def _watch_disk_use(larder: Larder) -> Iterator[list[int]]:
    readings, ended = [disk_use(larder)], threading.Event()

    def watch() -> None:
        while not ended.wait(0.05):
            readings.append(disk_use(larder))

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield readings
    finally:
        ended.set()
        watcher.join()


def churn(larder: Larder, origin: Warehouse, turns: int) -> Figures:
    """Writes that many times cache-size, in objects that grow and then shrink again."""
    size = larder.stats()["capacity"]
    longest = [16 * KIB, 64 * KIB, size // 64, size // 4, 32 * KIB]
    chance, numbers = random.Random(1), itertools.count()
    with _watch_disk_use(larder) as readings:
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


class CannotMount(Exception):
    pass


@contextlib.contextmanager
def small_disk(folder: pathlib.Path, kind: str, size: int) -> Iterator[pathlib.Path]:
    """A file system of that kind: tmpfs, or one that mkfs makes in an image."""
    disk, image = folder / "disk", folder / "disk.img"
    disk.mkdir()
    source = ["-o", f"size={size}", "tmpfs"]
    if kind != "tmpfs":
        with image.open("wb") as file:
            file.truncate(size)
        subprocess.run([f"mkfs.{kind}", "-q", image], check=True)
        source = ["-o", "loop", str(image)]
    mounted = subprocess.run(["mount", "-t", kind, *source, disk], capture_output=True, text=True)
    if mounted.returncode:
        raise CannotMount(mounted.stderr)
    try:
        yield disk
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
        image.unlink(missing_ok=True)


def _fill(path: pathlib.Path) -> None:
    with path.open("ab", buffering=0) as file:
        for step in MIB, KIB:
            with contextlib.suppress(OSError):
                while True:
                    file.write(bytes(step))


def fill_the_disk(larder: Larder, origin: Warehouse, disk: pathlib.Path, size: int) -> Figures:
    """For a Larder whose cache is on that disk, and whose cache-size is much larger."""
    kept = [origin.item(f"kept/{number}", 2 * KIB) for number in range(200)]
    stock(larder, kept)

    def download(url: str) -> None:
        with Client(larder.addresses[0]) as client:
            fetch(client, url)

    downloads = [origin.item(f"large/{number % 2}", 3 * size // 2) for number in range(6)]
    with concurrent.futures.ThreadPoolExecutor(len(downloads)) as pool:
        list(pool.map(download, downloads))
    larder.settle(fills=0)
    assert larder.stats()["write_failures"] > 0

    numbers = itertools.count()

    def stores_again(object_size: int) -> bool:
        stock(larder, urls := [origin.item(f"later/{next(numbers)}", object_size)])
        return count_stored(larder, urls) == 1

    eventually(lambda: stores_again(MIB), "storing to resume once the downloads have gone")
    for _ in range(1000):
        _fill(disk / "ballast")
        if not stores_again(60 * KIB):
            break
    else:
        raise AssertionError("the database never ran out of room")
    assert count_stored(larder, kept) >= 150
    assert larder.purge(prefix=origin.url("/goods/kept/1")) > 0
    assert count_stored(larder, kept[100:]) == 0
    (disk / "ballast").unlink()
    for object_size in 60 * KIB, MIB:
        eventually(lambda: stores_again(object_size), "storing to resume")
    assert larder.stderr.count("cannot write to the cache") == 1
    return {"whole downloads": len(downloads), "write failures": larder.stats()["write_failures"]}
