"""An origin with an endless supply of objects, whose bytes follow from their URLs."""

import pathlib
import subprocess
import zlib
from typing import Iterable

from harness import Client, Larder, Origin, Reply, Request, noise

KIB, MIB = 1 << 10, 1 << 20
SMALL_BODY_LIMIT = 64 * KIB
Figures = dict[str, float]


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


def cache_of(larder: Larder) -> pathlib.Path:
    return pathlib.Path(larder.settings["cache_dir"])


def body_files(larder: Larder) -> list[pathlib.Path]:
    return sorted(cache_of(larder).glob("bodies/*/*"))


def disk_use(larder: Larder) -> int:
    """du complains of files that vanish under it, but its total stands."""
    done = subprocess.run(["du", "-sB1", cache_of(larder)], capture_output=True, check=False)
    return int(done.stdout.split()[0])


def pid_of(larder: Larder) -> int:
    assert larder.process
    return larder.process.pid
