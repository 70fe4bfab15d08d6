"""Puts the store through crashes, damage, full disks and a million objects, and prints what it
measured. LARDER names the binary, and TMPDIR the disk for the caches, which need about 10 GB. It
exits with 1 if a promise is broken; times are only reported."""

import argparse
import contextlib
import io
import lzma
import pathlib
import subprocess
import sys
import tempfile
import traceback
from typing import Any, Callable

TESTS = pathlib.Path(__file__).resolve().parents[1]
sys.path += [str(TESTS / "e2e"), str(TESTS / "bench")]

import scale  # noqa: E402
from harness import Larder, NameServer  # noqa: E402
from harness.larder import PROGRAM  # noqa: E402
from trials import crashes, damage, room  # noqa: E402
from trials.goods import KIB, MIB, Figures, Warehouse  # noqa: E402


class NoTrace(Exception):
    pass


class Ground:
    """What one trial runs on. It all goes with `cleanup`."""

    def __init__(self, cleanup: contextlib.ExitStack, trace: pathlib.Path | None) -> None:
        self.cleanup, self.trace = cleanup, trace
        self.folder = pathlib.Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.dns = cleanup.enter_context(NameServer())
        self.origin = cleanup.enter_context(Warehouse())

    def start(self, **settings: Any) -> Larder:
        folder = pathlib.Path(tempfile.mkdtemp(dir=self.folder))
        larder = Larder(folder, self.dns.address, **settings)
        self.cleanup.callback(larder.close)
        return larder.start()


def _full_disk(ground: Ground) -> Figures:
    disk = ground.cleanup.enter_context(room.small_disk(ground.folder, "ext4", 48 * MIB))
    return room.fill_the_disk(ground.start(cache_dir=disk / "cache"), ground.origin, disk, 48 * MIB)


def _replay(ground: Ground) -> Figures:
    if not ground.trace:
        raise NoTrace("name a trace with --trace")
    requests = ground.trace.read_bytes()
    lines = subprocess.check_output(
        [PROGRAM.parent / "tests/durability/replay", "500", "1000", "2000"],
        input=lzma.decompress(requests) if ground.trace.suffix == ".xz" else requests)
    return {f"{policy} with {line.split()[0]} objects, %": float(ratio)
            for line in lines.decode().splitlines()
            for policy, ratio in zip(["S3-FIFO", "LRU"], line.split()[1:])}


TRIALS: dict[str, Callable[[Ground], Figures]] = {
    "kill": lambda on: crashes.kill_under_load(on.start(cache_size="8G"), on.origin, 100, 3.5),
    "sync": lambda on: crashes.sync_order(on.start(), on.origin),
    "damage": lambda on: damage.damage_stopped_cache(
        on.start(cache_size=damage.CACHE_SIZE, environment=damage.ENVIRONMENT), on.origin, 200),
    "full-disk": _full_disk,
    "churn": lambda on: room.churn(on.start(cache_size="64M"), on.origin, 20),
    "churn-tiny": lambda on: room.churn(on.start(cache_size="1M"), on.origin, 20),
    "scan-small": lambda on: room.scan_past_hot_set(on.start(cache_size="32M"), on.origin, 8 * KIB),
    "scan-large": lambda on: room.scan_past_hot_set(
        on.start(cache_size="64M"), on.origin, 100 * KIB),
    "replay": _replay,
    "cold-start": lambda on: scale.cold_cache(on.start(cache_size="1G"), on.origin, False),
    "cold-running": lambda on: scale.cold_cache(on.start(cache_size="1G"), on.origin, True),
    "huge": lambda on: scale.huge_object(on.start(cache_size="20G"), 5 * 1024),
    "million": lambda on: scale.million_objects(on.start, 1_000_000),
}


def _run(name: str, trace: pathlib.Path | None) -> bool:
    print(name, flush=True)
    said = io.StringIO()  # the harness prints each process's standard error
    try:
        with contextlib.redirect_stdout(said), contextlib.ExitStack() as cleanup:
            figures = TRIALS[name](Ground(cleanup, trace))
    except (NoTrace, room.CannotMount, crashes.CannotTrace) as reason:
        print(f"  not run: {str(reason).strip()}")
        return True
    except (AssertionError, OSError):
        print(f"  FAILED\n{traceback.format_exc()}{said.getvalue()[-2000:]}")
        return False
    for label, value in figures.items():
        print(f"  {label:<40}{round(value, 2):>14,}")
    return True


def main() -> int:
    parser = argparse.ArgumentParser(prog="durability", description=__doc__)
    parser.add_argument("trials", nargs="*", metavar="TRIAL", default=list(TRIALS),
                        help=f"{', '.join(TRIALS)} (default: all)")
    parser.add_argument("--trace", type=pathlib.Path, metavar="FILE",
                        help="for replay: 32-bit keys, plain or .xz")
    arguments = parser.parse_args()
    if unknown := set(arguments.trials) - set(TRIALS):
        parser.error(f"{', '.join(sorted(unknown))}: choose from {', '.join(TRIALS)}")
    if arguments.trace and not arguments.trace.is_file():
        parser.error(f"there is no file {arguments.trace}")
    return 0 if all([_run(name, arguments.trace) for name in arguments.trials]) else 1


if __name__ == "__main__":
    sys.exit(main())
