"""What the archived caches in fixtures/ hold. To write one for a new format, from tests/e2e:

    LARDER=path/to/larder python3 -m trials.samples fixtures/cache-format-N.tar.xz
"""

import contextlib
import pathlib
import sys
import tarfile
import tempfile
from typing import Iterator, NamedTuple

from harness import Larder, NameServer, Origin, Reply

FIXTURES = pathlib.Path(__file__).parents[1] / "fixtures"
PORT = 18431
ORIGIN = f"http://127.0.0.1:{PORT}"


class Sample(NamedTuple):
    path: str
    body: bytes
    status: int = 200
    request: dict[str, str] = {}


def _lines(count: int) -> bytes:
    return b"".join(b"line %04d\n" % (number % 997) for number in range(count))


SAMPLES = [
    Sample("/empty", b""),
    Sample("/small", _lines(10)),
    Sample("/pages", _lines(2000)),
    Sample("/file", _lines(120000)),
    Sample("/missing", b"not here", 404),
    Sample("/long?" + "x" * 600, b"a URL that is longer than a key"),
    Sample("/varies", b"hello", request={"accept_language": "en"}),
    Sample("/varies", b"hallo", request={"accept_language": "de"}),
]


def unpack(version: int, folder: pathlib.Path) -> pathlib.Path:
    """Puts the archived cache of that format in the folder, and returns its cache-dir."""
    with tarfile.open(FIXTURES / f"cache-format-{version}.tar.xz") as archive:
        archive.extractall(folder)
    return folder / "cache"


def served(larder: Larder) -> list[Sample]:
    """Those that it has, each of which must be as it was stored."""
    found = []
    for sample in SAMPLES:
        response = larder.get(ORIGIN + sample.path, cache_control="only-if-cached",
                              **sample.request)
        if response.status != 504:
            assert (response.status, response.body) == (sample.status, sample.body), sample.path
            assert response["ETag"] == '"fixture"'
            found.append(sample)
    return found


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return None if member.name.endswith("lock.mdb") else member


@contextlib.contextmanager
def writing_archive(path: str, objects: int) -> Iterator[tuple[Larder, Origin]]:
    with tempfile.TemporaryDirectory() as folder, NameServer() as dns, Origin(port=PORT) as origin:
        larder = Larder(pathlib.Path(folder), dns.address, cache_size="8M").start()
        yield larder, origin
        larder.settle(objects=objects)
        larder.close()
        with tarfile.open(path, "w:xz") as archive:
            archive.add(larder.settings["cache_dir"], "cache", filter=_without_owner)


if __name__ == "__main__":
    with writing_archive(sys.argv[1], len(SAMPLES)) as (larder, origin):
        for sample in SAMPLES:
            reply = Reply(sample.body, sample.status, cache_control="max-age=2000000000",
                          etag='"fixture"', vary="Accept-Language" if sample.request else None)
            larder.get(origin.serve(reply, path=sample.path), **sample.request)
