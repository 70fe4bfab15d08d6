"""Disks that fill up or freeze."""

import concurrent.futures
import contextlib
import os
import pathlib
import subprocess
from typing import Iterator

from harness import Client, Larder, Origin, Reply, eventually
from harness.programs import locate

from .goods import (KIB, LARGE_BODY, MIB, Figures, Warehouse, await_storing, body_of, count_stored,
                    fetch, stock, stores)

# The smallest image of each kind that mkfs takes, and that leaves some tens of MiB for files.
SMALLEST = {"ext4": 48 * MIB, "btrfs": 256 * MIB, "xfs": 300 * MIB}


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
        subprocess.run([locate(f"mkfs.{kind}"), "-q", image], check=True, capture_output=True)
        source = ["-o", "loop", str(image)]
    mounted = subprocess.run(["mount", "-t", kind, *source, disk], capture_output=True, text=True)
    if mounted.returncode:
        raise CannotMount(mounted.stderr)
    try:
        yield disk
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
        image.unlink(missing_ok=True)


def _sync(disk: pathlib.Path) -> None:
    subprocess.run(["sync", "--file-system", disk], check=True)


def fill(disk: pathlib.Path, name: str = "ballast") -> None:
    """Leaves no room. It goes round twice, since a sync may give back what was only reserved."""
    with (disk / name).open("ab", buffering=0) as file:
        for _ in range(2):
            with contextlib.suppress(OSError):
                while True:
                    os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, MIB)
            with contextlib.suppress(OSError):
                while True:
                    file.write(bytes(KIB))
            _sync(disk)


def relieve(disk: pathlib.Path, name: str = "ballast") -> None:
    (disk / name).unlink()
    _sync(disk)


def leave_free(disk: pathlib.Path, size: int) -> None:
    """Fills all but that much, with a file named "padding"."""
    with (disk / "spacer").open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, size)
    fill(disk, "padding")
    relieve(disk, "spacer")


def fill_the_disk(larder: Larder, origin: Warehouse, disk: pathlib.Path, size: int) -> Figures:
    """For a Larder whose cache is on that disk, and whose cache-size is far above the `size` that
    is free there."""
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

    eventually(lambda: stores(larder, origin, MIB), "storing to resume after the downloads")
    for _ in range(1000):
        fill(disk)
        if not stores(larder, origin, 60 * KIB):
            break
    else:
        raise AssertionError("the store never ran out of room")
    assert count_stored(larder, kept) >= 150
    assert larder.purge(prefix=origin.url("/goods/kept/1")) > 0
    assert count_stored(larder, kept[100:]) == 0
    relieve(disk)
    await_storing(larder, origin)
    assert larder.stderr.count("cannot write to the cache") == 1
    return {"whole downloads": len(downloads), "write failures": larder.stats()["write_failures"]}


def restart_on_a_full_disk(larder: Larder, origin: Warehouse, disk: pathlib.Path) -> Figures:
    """Something else fills the disk that the cache is on."""
    kept = [origin.item(f"held/{number}", 2 * KIB) for number in range(100)]
    kept.append(origin.item("held/large", LARGE_BODY))
    purged = [origin.item(f"unwanted/{number}", 2 * KIB) for number in range(10)]
    stock(larder, kept + purged)
    fill(disk)
    assert count_stored(larder, kept) == len(kept)
    for end in larder.stop, larder.kill:
        end()
        fill(disk)
        larder.start()
        assert count_stored(larder, kept) == len(kept), larder.stderr
    assert larder.purge(prefix=origin.url("/goods/unwanted/")) == len(purged)
    assert count_stored(larder, purged) == 0
    relieve(disk)
    kept += await_storing(larder, origin)
    larder.restart()
    assert (count_stored(larder, kept), count_stored(larder, purged)) == (len(kept), 0)
    return {"objects kept through restarts": len(kept)}


@contextlib.contextmanager
def _frozen(disk: pathlib.Path) -> Iterator[None]:
    assert disk.is_mount(), "fsfreeze would take the file system that the folder is in"
    subprocess.run([locate("fsfreeze"), "--freeze", disk], check=True)
    try:
        yield
    finally:
        subprocess.run([locate("fsfreeze"), "--unfreeze", disk], check=True)


def freeze_the_disk(larder: Larder, goods: Warehouse, disk: pathlib.Path, rounds: int) -> Figures:
    """For a Larder whose cache is on that small_disk. Each round leaves more waiting to be
    written."""
    stock(larder, kept := [goods.item("kept", size) for size in (0, KIB, 60 * KIB, 3 * MIB)])
    with Origin() as origin, _frozen(disk):
        uncacheable = origin.serve(Reply(cache_control="no-store"))
        download = larder.ask(large := goods.item("meanwhile", 2 * MIB)).head()
        for number in range(rounds):
            with Client(larder.addresses[0]) as client:
                assert not fetch(client, goods.item(f"meanwhile/{number}", 16 * KIB))
                assert all(fetch(client, url) for url in kept)
                assert client.get(uncacheable).text == "hello"
                assert client.get(uncacheable, "POST", b"form").text == "hello"
            assert larder.admin("/healthz").status == 200
    assert download.body == body_of(large)
    kept += await_storing(larder, goods)
    larder.restart()
    assert count_stored(larder, kept) == len(kept)
    return {"rounds while frozen": rounds, "objects afterwards": larder.stats()["objects"]}
