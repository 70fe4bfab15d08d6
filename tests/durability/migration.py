"""Taking over a cache that a released Larder wrote in format 1."""

import concurrent.futures
import contextlib
import pathlib
import random
import shutil
import signal
import subprocess
import time
import unittest.mock
import zlib
from typing import Callable, Iterator, NamedTuple

from harness import Larder, Reply, Request, Response, eventually, noise
from trials import disks
from trials.goods import (KIB, MIB, Figures, Warehouse, cache_of, disk_use, get_all, size_of,
                          watch_disk_use)

# How often each size comes. Body files get over half of the bytes, as in a full cache of format 1.
SIZES = {0: 20, 300: 400, KIB: 400, 3 * KIB: 150, 16 * KIB: 20, 64 * KIB: 2, 64 * KIB + 1: 2,
         300 * KIB: 5, 3 * MIB: 1}
FOLDER = 100  # URLs under one prefix
KILLS = 20
FREE = 4 * MIB  # on a disk that is nearly full
LONGEST = 600  # seconds after which a migration is taken to hang


class Item(NamedTuple):
    url: str
    language: str

    @property
    def body(self) -> bytes:
        name = self.url[self.url.index("/goods/"):] + self.language
        return noise(size_of(self.url), zlib.crc32(name.encode()))


class Translator(Warehouse):
    """A request with Accept-Language gets a variant of its own."""

    def _answer(self, request: Request) -> None:
        language = request["Accept-Language"] or ""
        reply = Reply(Item(request.target, language).body, cache_control="max-age=86400",
                      vary="Accept-Language" if language else None, etag=f'"{language}"')
        request.finish().stream.send(reply.head + reply.body)


def _items(origin: Warehouse, count: int) -> list[Item]:
    """One URL in ten has three variants, and one in fifty is longer than a key."""
    chance, items = random.Random(1), list[Item]()
    for number, size in enumerate(chance.choices(list(SIZES), list(SIZES.values()), k=count)):
        url = origin.item(f"{number // FOLDER}/{'x' * 600 * (number % 50 == 7)}{number}", size)
        items += [Item(url, each) for each in ([""] if number % 10 else ["en", "de", "fr"])]
    return items[:count]


def _ask(larder: Larder, items: list[Item], **fields: str) -> Iterator[tuple[Item, Response]]:
    return zip(items, get_all(larder, (
        (item.url, fields | ({"accept_language": item.language} if item.language else {}))
        for item in items)))


def _write(larder: Larder, released: pathlib.Path, items: list[Item]) -> None:
    with unittest.mock.patch("harness.larder.PROGRAM", released.resolve()):
        larder.start()
    assert "format 1" in (cache_of(larder) / "format").read_text(), f"{released} is too new"
    missing = items
    for _ in range(5):  # what comes faster than the disk takes it is passed through
        assert all(response.status == 200 for _, response in _ask(larder, missing))
        larder.settle(fills=0)
        if larder.stats()["objects"] == len(items):
            return larder.stop()
        missing = [item for item, response in _ask(larder, missing, cache_control="only-if-cached")
                   if response.status != 200]
    raise AssertionError(f"{released} did not store everything")


class Migration:
    """One copy of the old cache, from its first start until it has been checked."""

    def __init__(self, larder: Larder, items: list[Item], old: pathlib.Path,
                 disk: pathlib.Path | None) -> None:
        self.larder, self.items = larder, items
        self.kept = set(items)
        self.unanswered: list[dict[str, str]] = []  # purges that may or may not have happened
        self.purges = 0
        if cache_of(larder).exists():
            shutil.rmtree(cache_of(larder))
        if disk:
            (disk / "padding").unlink(missing_ok=True)
        subprocess.run(["cp", "--archive", old, cache_of(larder)], check=True)
        subprocess.run(["sync", "--file-system", cache_of(larder)], check=True)
        if disk:
            disks.leave_free(disk, FREE)

    def is_over(self) -> bool:
        cache = cache_of(self.larder)
        return "format 2" in (cache / "format").read_text() and not (
            cache / "format-1.mdb").exists()

    def _purge(self, chance: random.Random) -> None:
        start = chance.randrange(len(self.items))
        url, near = self.items[start].url, self.items[max(0, start - 2 * FOLDER):start + 2 * FOLDER]
        prefix = url.rpartition("/")[0] + "/"
        selector = chance.choice([{"url": url}, {"prefix": prefix}])
        gone = {item for item in near
                if (item.url == url if "url" in selector else item.url.startswith(prefix))}
        if any(value.startswith(prefix) for each in self.unanswered for value in each.values()):
            return
        expected = len(gone & self.kept)
        self.kept -= gone
        self.unanswered.append(selector)
        purged = self.larder.purge(**selector)
        self.unanswered.pop()
        assert purged == expected, f"{selector} took {purged} objects, and not {expected}"
        self.purges += not self.is_over()

    def _kill_after(self, seconds: float) -> None:
        eventually(lambda: self.larder.process, "the process")
        time.sleep(seconds)
        self.larder.signal(signal.SIGKILL)

    def live(self, seconds: float, chance: random.Random) -> None:
        """Starts it, purges once it is ready, and kills it after that time, ready or not."""
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            killer = pool.submit(self._kill_after, seconds)
            with contextlib.suppress(AssertionError):  # if it ended otherwise, wait() says so
                self.larder.start()
            with contextlib.suppress(OSError):
                while "larder: ready" in self.larder.stderr and not killer.done():
                    self._purge(chance)
                    time.sleep(0.05)
            killer.result()
        self.larder.wait(-signal.SIGKILL)

    def finish(self) -> tuple[float, float]:
        """The seconds until it was ready, and until the migration was over."""
        began, announced = time.monotonic(), not self.is_over()
        self.larder.start()
        ready = time.monotonic() - began
        while announced and "migrated" not in self.larder.stderr:
            assert self.larder.process and self.larder.process.poll() is None, self.larder.stderr
            assert time.monotonic() < began + LONGEST, self.larder.stderr
            time.sleep(0.02)
        assert self.is_over()
        return ready, time.monotonic() - began

    def check(self) -> None:
        for selector in self.unanswered:
            self.larder.purge(**selector)
        for item, response in _ask(self.larder, self.items, cache_control="only-if-cached"):
            if item in self.kept:
                assert response.status == 200, f"{item} was lost: {self.larder.stats()}"
                assert response.body == item.body, f"wrong body for {item}"
                assert response["ETag"] == f'"{item.language}"', f"wrong head for {item}"
            else:
                assert response.status == 504, f"{item} was purged, and is back"
        self.larder.settle(objects=len(self.kept), evicted=0, damaged=0)
        self.larder.stop()


def migrate(prepare: Callable[..., Larder], released: pathlib.Path, count: int,
            disk: pathlib.Path | None) -> Figures:
    """Once undisturbed, and then on as many copies as it takes to be killed KILLS times midway.
    cache-size is what the old cache takes, so it is full. So is the disk, if there is one."""
    old = prepare(cache_size="20G", access_log="off")
    with Translator() as origin:
        _write(old, released, items := _items(origin, count))
    size = (disk_use(old) // MIB + 1) * MIB
    larder = prepare(cache_size=size, access_log="off",
                     **({"cache_dir": disk / "cache"} if disk else {}))

    migration = Migration(larder, items, cache_of(old), disk)
    with watch_disk_use(larder) as readings:
        ready, whole = migration.finish()
    migration.check()
    figures = {"objects": count, "format 1 on disk, MiB": size // MIB,
               "format 2 on disk, MiB": disk_use(larder) // MIB,
               "start to ready, s": ready, "start to migrated, s": whole}

    chance, peak = random.Random(1), max(readings)
    kills = copies = purges = 0
    while kills < KILLS:
        migration = Migration(larder, items, cache_of(old), disk)
        with watch_disk_use(larder) as readings:
            while kills < KILLS and not migration.is_over():
                migration.live(chance.uniform(0, max(1.5 * ready, whole / 8)), chance)
                kills += not migration.is_over()
            migration.finish()
        migration.check()
        copies, purges, peak = copies + 1, purges + migration.purges, max(peak, *readings)
    figures |= {"kills midway": kills, "copies that they took": copies, "purges midway": purges,
                "most on disk, % of cache-size": 100 * peak / size}
    assert purges and peak <= 1.05 * size, figures
    return figures
