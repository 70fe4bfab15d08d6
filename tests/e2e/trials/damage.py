"""Damage to a stopped cache."""

import collections
import os
import pathlib
import random
import shutil

from harness import Client, Larder, Truncated, eventually

from .goods import (KIB, MIB, Figures, Warehouse, await_storing, body_files, cache_of, fetch,
                    segment_files, stock)

PAGE = 4 * KIB
SIZES = [0, 200, KIB, 3 * KIB, 20 * KIB] * 4 + [100 * KIB]
CACHE_SIZE = "16M"
# A sanitizer that ends the process must do so as a crash would.
ENVIRONMENT = {"ASAN_OPTIONS": "abort_on_error=1"}


def _spoil(path: pathlib.Path, chance: random.Random) -> None:
    content = bytearray(path.read_bytes())
    used = len(content.rstrip(b"\0")) // PAGE + 1
    start = chance.randrange(used) * PAGE
    page = slice(start, start + PAGE)
    size = len(content[page])
    kind = chance.choice(["noise", "zeros", "bit", "header", "misplaced"] * 3 + ["cut"])
    if kind == "cut" or not size:
        del content[start:]
    elif kind in ("bit", "header"):
        at = chance.randrange(size if kind == "bit" else min(size, 32))
        content[start + at] ^= 1 << chance.randrange(8)
    elif kind == "misplaced":
        other = chance.randrange(used) * PAGE
        content[page] = content[other:other + size].ljust(size, b"\0")
    else:
        content[page] = chance.randbytes(size) if kind == "noise" else bytes(size)
    path.write_bytes(content)


def _exercise(larder: Larder, origin: Warehouse, urls: list[str],
              outcomes: collections.Counter[str]) -> None:
    """Reads all that was stored, evicts and purges some of it, and stores something new."""
    for url in urls:
        try:
            with Client(larder.addresses[0]) as client:
                outcomes["hits" if fetch(client, url) else "fetched again"] += 1
        except Truncated:
            with Client(larder.addresses[0]) as client:
                fetch(client, url)
            outcomes["transfers ended visibly"] += 1
    stock(larder, [origin.item(f"new/{number}", 60 * KIB) for number in range(70)])
    larder.purge(prefix=origin.url("/goods/old/1"))


def _works(larder: Larder, origin: Warehouse, urls: list[str],
           outcomes: collections.Counter[str]) -> bool:
    """One life of the process. False if it crashed; short of that, it must come to store again."""
    try:
        try:
            larder.start()
        except AssertionError:
            raise ConnectionError from None
        _exercise(larder, origin, urls, outcomes)
        await_storing(larder, origin)
        larder.stop()
    except OSError:
        process = larder.process
        assert process
        eventually(lambda: process.poll() is not None, "a process that stopped answering to end")
        assert process.returncode < 0, f"it gave up, and did not crash:\n{larder.stderr}"
        larder.process = None
        outcomes["crashes"] += 1
        return False
    return True


def damage_stopped_cache(larder: Larder, origin: Warehouse, rounds: int) -> Figures:
    """For a Larder with CACHE_SIZE and ENVIRONMENT."""
    urls = [origin.item(f"old/{number}", size) for number, size in enumerate(SIZES * 12)]
    urls += [origin.item(f"old/large/{number}", 2 * MIB + 500) for number in range(2)]
    stock(larder, urls)
    larder.stop()
    cache, sound = cache_of(larder), larder.folder / "sound"
    os.rename(cache, sound)
    outcomes: collections.Counter[str] = collections.Counter()
    for number in range(rounds):
        chance = random.Random(number)
        shutil.copytree(sound, cache)
        for path in [cache / "data.mdb"] * chance.choice([1, 3, 10]):
            _spoil(path, chance)
        for path in chance.sample(body_files(larder), 3):
            _spoil(path, chance)
        for path in chance.choices(segment_files(larder), k=3):
            _spoil(path, chance)
        if not _works(larder, origin, urls, outcomes):
            assert _works(larder, origin, urls, outcomes), f"round {number}:\n{larder.stderr}"
        outcomes["set aside"] += (cache / "damaged.mdb").exists()
        shutil.rmtree(cache)
    shutil.rmtree(sound)
    return {"rounds": rounds, **outcomes}
