"""An origin with an endless supply of objects, whose bytes follow from their URLs."""

import contextlib
import itertools
import pathlib
import subprocess
import threading
import zlib
from typing import Iterable, Iterator

from harness import Client, Larder, Origin, Reply, Request, Response, eventually, noise

KIB, MIB = 1 << 10, 1 << 20
SMALL_BODY_LIMIT = 64 * KIB  # a body of up to this size is sure to be in a segment
LARGE_BODY = MIB + 1  # and one of this size is sure to have its own file
PIPELINE = 32
Figures = dict[str, float]

_serials = itertools.count()


def size_of(url: str) -> int:
    return int(url.rpartition("-")[2])


def body_of(url: str) -> bytes:
    return noise(size_of(url), zlib.crc32(url[url.index("/goods/"):].encode()))


class Warehouse(Origin):
    def item(self, name: str, size: int) -> str:
        return self.url(f"/goods/{name}-{size}")

    def _answer(self, request: Request) -> None:
        reply = Reply(body_of(request.target), cache_control="max-age=86400")
        request.finish().stream.send(reply.head + reply.body)


def fetch(client: Client, url: str) -> bool:
    """Whether it was a hit."""
    response = client.get(url)
    assert response.status == 200 and response.body == body_of(url), f"wrong answer for {url}"
    return response.outcome == "hit"


def is_stored(client: Client, url: str) -> bool:
    """Asks without causing a fetch."""
    response = client.get(url, cache_control="only-if-cached")
    assert response.status == 504 or (response.status, response.body) == (200, body_of(url)), url
    return response.status == 200


def stock(larder: Larder, urls: Iterable[str]) -> None:
    """Fetches each, and waits until all is committed."""
    with Client(larder.addresses[0]) as client:
        for url in urls:
            fetch(client, url)
    larder.settle(fills=0)


def count_stored(larder: Larder, urls: Iterable[str]) -> int:
    with Client(larder.addresses[0]) as client:
        return sum(is_stored(client, url) for url in urls)


def stores(larder: Larder, origin: Warehouse, size: int) -> str | None:
    """Fetches a new object, and returns its URL if it was stored."""
    stock(larder, [url := origin.item(f"later/{next(_serials)}", size)])
    return url if count_stored(larder, [url]) else None


def await_storing(larder: Larder, origin: Warehouse) -> list[str]:
    """Waits until it stores in a segment and in a file, and returns the two URLs."""
    return [str(eventually(lambda: stores(larder, origin, size), "storing to resume"))
            for size in (60 * KIB, LARGE_BODY)]


def get_all(larder: Larder, requests: Iterable[tuple[str, dict[str, str]]]) -> Iterator[Response]:
    """The response to each URL with its fields. It pipelines, for speed."""
    waiting = iter(requests)
    with Client(larder.addresses[0]) as client:
        while batch := list(itertools.islice(waiting, PIPELINE)):
            client.send(b"".join(client.encode(url, **fields) for url, fields in batch))
            for _ in batch:
                yield client.response()


def storage_of(larder: Larder, url: str) -> str:
    (variant,) = larder.explain(url)["variants"]
    return str(variant["storage"])


def cache_of(larder: Larder) -> pathlib.Path:
    return pathlib.Path(larder.settings["cache_dir"])


def body_files(larder: Larder) -> list[pathlib.Path]:
    return sorted(cache_of(larder).glob("bodies/*/*"))


def segment_files(larder: Larder) -> list[pathlib.Path]:
    return sorted(cache_of(larder).glob("segments/*"))


def disk_use(larder: Larder) -> int:
    """du complains of files that vanish under it, but its total stands."""
    done = subprocess.run(["du", "-sB1", cache_of(larder)], capture_output=True, check=False)
    return int(done.stdout.split()[0])


@contextlib.contextmanager
def watch_disk_use(larder: Larder) -> Iterator[list[int]]:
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


def pid_of(larder: Larder) -> int:
    assert larder.process
    return larder.process.pid
