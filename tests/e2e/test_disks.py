"""What may happen to the disk under the cache: it fills up, freezes, or loses the folder."""

import contextlib
import shutil

import pytest

from harness import eventually
from trials import disks
from trials.goods import (KIB, LARGE_BODY, MIB, Warehouse, await_storing, body_of, cache_of,
                          count_stored, stock)


@pytest.fixture
def goods():
    with Warehouse() as server:
        yield server


@pytest.fixture
def mount(tmp_path):
    def mount_one(kind, size):
        try:
            return cleanup.enter_context(disks.small_disk(tmp_path, kind, size))
        except disks.CannotMount as reason:
            pytest.skip(str(reason))

    with contextlib.ExitStack() as cleanup:
        yield mount_one


@pytest.mark.threaded
def test_a_full_disk_costs_only_storing(mount, start, goods):
    disk = mount("tmpfs", 6 * MIB)
    disks.fill_the_disk(start(cache_dir=disk / "cache"), goods, disk, 6 * MIB)


@pytest.mark.parametrize("kind", disks.SMALLEST)
def test_a_restart_on_a_full_disk_loses_nothing(mount, start, goods, kind):
    disk = mount(kind, disks.SMALLEST[kind])
    disks.restart_on_a_full_disk(start(cache_dir=disk / "cache"), goods, disk)


@pytest.mark.threaded
def test_on_a_frozen_disk_only_storing_waits(mount, start, goods):
    disk = mount("ext4", 48 * MIB)
    disks.freeze_the_disk(start(cache_dir=disk / "cache", cache_size="32M"), goods, disk, 20)


@pytest.mark.threaded
@pytest.mark.parametrize("folder_too", [True, False], ids=["folder", "contents"])
def test_it_starts_afresh_when_the_cache_is_removed(larder, goods, folder_too):
    stock(larder, old := [goods.item("old", size) for size in (KIB, LARGE_BODY)])
    cache = cache_of(larder)
    for path in [cache] if folder_too else list(cache.iterdir()):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    eventually((cache / "data.mdb").exists, "a new database")
    new = await_storing(larder, goods)
    assert count_stored(larder, old) == 0
    assert [larder.get(url).body for url in old] == [body_of(url) for url in old]
    larder.settle(fills=0)
    larder.restart()
    assert count_stored(larder, old + new) == len(old + new)


@pytest.mark.parametrize("size, warned", [("8M", False), ("32M", True)])
def test_a_cache_size_above_the_disks_size_is_warned_of(mount, start, size, warned):
    larder = start(cache_dir=mount("tmpfs", 16 * MIB) / "cache", cache_size=size)
    assert ("cache-size" in larder.stderr) == warned
