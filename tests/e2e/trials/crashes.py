"""kill -9 under load, and the order of the syncs that a loss of power depends on."""

import concurrent.futures
import contextlib
import itertools
import math
import pathlib
import random
import re
import subprocess
import time
from typing import NamedTuple

from harness import Client, Larder, eventually

from .goods import (KIB, LARGE_BODY, MIB, SMALL_BODY_LIMIT, Figures, Warehouse, body_files, fetch,
                    is_stored, pid_of, segment_files, size_of, stock, storage_of)

SIZES = [0, 300, KIB, KIB, 5 * KIB, 16 * KIB, 64 * KIB, 64 * KIB + 1, 300 * KIB] * 4 + [3 * MIB]
GRACE = 2.0  # seconds before a kill in which a finished response may be lost
CLIENTS = 4


class Crashes:
    """No URL is fetched twice, so what has been purged must stay away."""

    def __init__(self, larder: Larder, origin: Warehouse) -> None:
        self.larder, self.origin = larder, origin
        self.finished: dict[str, float] = {}  # when; infinity while it may or may not be stored
        self.purged: list[str] = []
        self.figures: Figures = dict.fromkeys(
            ["hits checked", "purges checked", "orphans swept", "oldest loss, s"], 0)

    def _load(self, number: int, client_number: int) -> None:
        chance = random.Random(number * CLIENTS + client_number)
        with contextlib.suppress(OSError), Client(self.larder.addresses[0]) as client:
            for count in itertools.count():
                url = self.origin.item(f"{number}/{client_number}/{count}", chance.choice(SIZES))
                self.finished[url] = math.inf
                fetch(client, url)
                self.finished[url] = time.monotonic()

    def _purge(self, urls: list[str], **selector: str) -> None:
        self.finished.update(dict.fromkeys(urls, math.inf))
        self.larder.purge(**selector)
        self.purged += urls
        for url in urls:
            del self.finished[url]

    def _purge_by_turns(self, number: int) -> None:
        """Takes single objects of this round, and between them, the folders of earlier rounds."""
        chance = random.Random(number)
        with contextlib.suppress(OSError):
            while True:
                known = dict(self.finished)
                current = self.origin.url(f"/goods/{number}/")
                old = [url for url in known if not url.startswith(current)]
                done = [url for url, at in known.items() if at < math.inf] or [current + "none-0"]
                if old and (chance.random() < 0.1 or len(old) > 2000):
                    prefix = old[0].rpartition("/")[0] + "/"
                    self._purge([url for url in old if url.startswith(prefix)], prefix=prefix)
                url = chance.choice(done[-20:])
                self._purge([url], url=url)
                time.sleep(0.04)

    def _check(self, killed_at: float, first_purged: int) -> None:
        with Client(self.larder.addresses[0]) as client:
            for url, at in list(self.finished.items()):
                if is_stored(client, url):
                    self.finished[url] = -math.inf
                    self.figures["hits checked"] += 1
                    continue
                assert killed_at - at < GRACE, f"{url} was lost"
                self.figures["oldest loss, s"] = max(self.figures["oldest loss, s"], killed_at - at)
                del self.finished[url]
            earlier = random.Random(first_purged).sample(self.purged, min(first_purged, 50))
            for url in self.purged[first_purged:] + earlier:
                assert not is_stored(client, url), f"{url} was purged, and is back"
                self.figures["purges checked"] += 1
        assert self.larder.stats()["objects"] == len(self.finished)

    def round(self, number: int, seconds: float) -> None:
        first_purged = len(self.purged)
        with concurrent.futures.ThreadPoolExecutor(CLIENTS + 1) as pool:
            work = [pool.submit(self._load, number, each) for each in range(CLIENTS)]
            work.append(pool.submit(self._purge_by_turns, number))
            time.sleep(seconds)
            killed_at = time.monotonic()
            self.larder.kill()
        for each in work:
            each.result()
        files_left = len(body_files(self.larder))
        self.larder.start()
        assert "damaged" not in self.larder.stderr
        self._check(killed_at, first_purged)
        named = sum(storage_of(self.larder, url) == "file"
                    for url in self.finished if size_of(url) > SMALL_BODY_LIMIT)
        eventually(lambda: len(body_files(self.larder)) == named, "the orphans to be swept")
        self.figures["orphans swept"] += files_left - named


def kill_under_load(larder: Larder, origin: Warehouse, rounds: int, longest: float) -> Figures:
    """The cache must be large enough to evict nothing."""
    crashes = Crashes(larder, origin)
    for number in range(rounds):
        crashes.round(number, random.Random(number).uniform(0.2, longest))
    # Nothing tells which segments are named, but one that is not would outlast every object.
    assert larder.purge(all="true") == len(crashes.finished)
    eventually(lambda: not segment_files(larder) + body_files(larder), "every file to go")
    return {"rounds": rounds, **crashes.figures}


class Call(NamedTuple):
    began: float
    ended: float
    text: str


class CannotTrace(Exception):
    pass


def _read_trace(folder: pathlib.Path) -> list[Call]:
    lines = [line for path in folder.glob("trace.*") for line in path.read_text().splitlines()]
    matches = (re.fullmatch(r"([\d.]+) (.*) <([\d.]+)>", line) for line in lines)
    return sorted(Call(float(match[1]), float(match[1]) + float(match[3]), match[2])
                  for match in matches if match)


def _assert_order(calls: list[Call], *patterns: str) -> None:
    """The first call of each kind begins after the first of the kind before it has ended."""
    found = [next((call for call in calls if re.match(pattern, call.text)), None)
             for pattern in patterns]
    for earlier, later in itertools.pairwise(found):
        assert earlier and later and earlier.ended <= later.began, f"out of order: {found}"


def sync_order(larder: Larder, origin: Warehouse, storage: str) -> Figures:
    """For an empty cache, and a body in a "segment" or a "file"."""
    size, folder = {"segment": (KIB, "segments"), "file": (LARGE_BODY, r"bodies/\w")}[storage]
    url = origin.item("synced", size)
    log = larder.folder / "strace.log"
    with log.open("w") as errors:
        tracer = subprocess.Popen(
            ["strace", "-ff", "-ttt", "-T", "-y", "-s", "999", "-o", larder.folder / "trace", "-p",
             str(pid_of(larder)), "-e", "trace=fsync,fdatasync,pwrite64,sendmsg,sendto,writev"],
            stderr=errors)
    try:
        eventually(lambda: "attached" in log.read_text() or tracer.poll() is not None, "strace")
        if tracer.poll() is not None:
            raise CannotTrace(log.read_text())
        stock(larder, [url])
        stored_at = time.time()
        assert larder.purge(url=url) == 1
        larder.stats()  # strace has then seen the end of the call that sent the reply
    finally:
        tracer.terminate()
        tracer.wait()
    calls = _read_trace(larder.folder)
    # LMDB ends a commit by writing part of a page through a descriptor that has O_DSYNC.
    commit = [r"fdatasync\(.*/data\.mdb>", r"pwrite64\(.*/data\.mdb>.* = \d{1,3}$"]
    _assert_order([call for call in calls if call.began < stored_at],
                  rf"fdatasync\(.*/{folder}/\w+>", rf"fsync\(.*/{folder}>", *commit)
    _assert_order([call for call in calls if call.began > stored_at], *commit, r"send.*purged")
    return {"calls traced": len(calls)}
