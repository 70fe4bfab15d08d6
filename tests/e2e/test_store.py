"""The cache on disk: crashes, damage, its size, a full disk, its format and its privacy."""

import os
import pathlib
import signal
import stat
import tarfile

import pytest

from harness import Truncated, run_larder
from trials import crashes, damage, room
from trials.samples import ORIGIN, SAMPLES
from trials.goods import (KIB, MIB, Warehouse, body_files, body_of, cache_of, count_stored,
                          disk_use, stock)

FIXTURES = pathlib.Path(__file__).parent / "fixtures"


@pytest.fixture
def goods():
    with Warehouse() as server:
        yield server


@pytest.mark.threaded
def test_kill_9_loses_nothing_committed_and_brings_nothing_purged_back(start, goods, monkeypatch):
    monkeypatch.setattr(crashes, "GRACE", 60)  # how soon it commits is a matter of speed
    figures = crashes.kill_under_load(start(cache_size="2G"), goods, rounds=3, longest=1)
    assert figures["hits checked"] and figures["purges checked"]


def test_a_body_is_synced_before_its_entry_and_a_purge_before_its_reply(larder, goods):
    try:
        crashes.sync_order(larder, goods)
    except crashes.CannotTrace as reason:
        pytest.skip(str(reason))


def test_random_damage_serves_no_wrong_byte_and_needs_one_restart_at_most(start, goods):
    larder = start(cache_size=damage.CACHE_SIZE, environment=damage.ENVIRONMENT)
    assert damage.damage_stopped_cache(larder, goods, rounds=3)["fetched again"]


@pytest.mark.parametrize("offset, visible", [(10, False), (3 * MIB, True)])
def test_a_damaged_body_is_fetched_again(larder, goods, offset, visible):
    stock(larder, [url := goods.item("a", 4 * MIB)])
    larder.stop()
    with body_files(larder)[0].open("r+b") as file:
        file.seek(offset)
        file.write(b"damage")
    larder.start()
    if visible:
        with pytest.raises(Truncated):
            larder.get(url)
    response = larder.get(url)
    assert response.body == body_of(url) and response.outcome != "hit"
    larder.settle(fills=0, damaged=1, objects=1)
    assert count_stored(larder, [url]) == 1


def test_a_crash_inside_the_database_has_it_set_aside(start, goods):
    larder = start(environment=damage.ENVIRONMENT)
    stock(larder, [url := goods.item("a", 10 * KIB)])
    os.truncate(cache_of(larder) / "data.mdb", 8 * KIB)
    with pytest.raises(OSError):
        larder.get(url)
    assert larder.process.wait() != 0
    larder.start()
    assert "set aside" in larder.stderr and (cache_of(larder) / "damaged.mdb").exists()
    stock(larder, [url])
    assert count_stored(larder, [url]) == 1


@pytest.mark.parametrize("name", ["ABRT", "BUS", "SEGV"])
def test_a_fatal_signal_from_outside_does_not_cost_the_cache(larder, goods, name):
    stock(larder, urls := [goods.item("a", KIB)])
    larder.signal(getattr(signal, "SIG" + name))
    assert larder.process.wait() != 0
    larder.start()
    assert count_stored(larder, urls) == 1


@pytest.mark.threaded
def test_the_disk_bound_holds_as_objects_grow_and_shrink(start, goods):
    room.churn(start(cache_size="4M"), goods, turns=5)


def test_a_scan_leaves_the_hot_set(start, goods):
    room.scan_past_hot_set(start(cache_size="4M"), goods, 80 * KIB)


@pytest.mark.threaded
def test_a_full_disk_costs_only_storing(start, goods, tmp_path):
    try:
        with room.small_disk(tmp_path, "tmpfs", 6 * MIB) as disk:
            room.fill_the_disk(start(cache_dir=disk / "cache"), goods, disk, 6 * MIB)
    except room.CannotMount as reason:
        pytest.skip(str(reason))


def test_raising_the_size_keeps_everything_and_lowering_it_takes_effect(start, goods):
    larder = start(cache_size="32M")
    urls = [goods.item(str(n), 30 * KIB if n % 4 else 200 * KIB) for n in range(200)]
    stock(larder, urls)
    larder.restart(cache_size="64M")
    assert larder.stats()["objects"] == len(urls)
    larder.restart(cache_size="4M")
    assert disk_use(larder) <= 1.1 * 4 * MIB
    assert count_stored(larder, urls[-8:]) == 8


def contents(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
            for path in folder.rglob("*")}


def test_a_newer_format_is_refused_and_left_untouched(larder, goods):
    stock(larder, [goods.item("a", MIB)])
    larder.stop()
    (cache_of(larder) / "format").write_text("Larder cache, format 2\n")
    before = contents(cache_of(larder))
    done = run_larder(larder.folder, *larder.arguments())
    assert done.returncode == 1 and "newer than this Larder" in done.stderr
    assert contents(cache_of(larder)) == before


def test_a_second_larder_is_refused_the_folder(larder):
    done = run_larder(larder.folder, *larder.arguments())
    assert done.returncode == 1 and "in use by another Larder" in done.stderr


def test_the_cache_is_private_even_in_a_folder_that_was_not(start, goods, tmp_path):
    (cache := tmp_path / "open").mkdir()
    cache.chmod(0o777)
    stock(start(cache_dir=cache), [goods.item("a", MIB)])
    for path in cache, *cache.rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path


def test_a_folder_that_holds_other_things_keeps_its_mode(start, tmp_path):
    (cache := tmp_path / "shared").mkdir()
    cache.chmod(0o755)
    (cache / "notes").write_text("someone else's")
    start(cache_dir=cache)
    assert stat.S_IMODE(cache.stat().st_mode) == 0o755


def test_a_cache_of_format_1_is_served(start, tmp_path):
    """Every release must pass this with the archive as it is. trials/samples.py wrote it."""
    with tarfile.open(FIXTURES / "cache-format-1.tar.xz") as archive:
        archive.extractall(tmp_path)
    larder = start(cache_dir=tmp_path / "cache", offline="yes")
    assert larder.stats()["objects"] == len(SAMPLES)
    for sample in SAMPLES:
        response = larder.get(ORIGIN + sample.path, **sample.request)
        assert (response.status, response.body) == (sample.status, sample.body)
        assert response["ETag"] == '"fixture"'
    assert larder.purge(host="127.0.0.1") == len(SAMPLES) and not body_files(larder)
    assert larder.stats()["damaged"] == 0
