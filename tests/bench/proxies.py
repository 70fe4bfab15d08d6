"""The proxies that are compared. A new one is a new row, and a case in the script `peer`."""

import contextlib
import http.client
import os
import pathlib
import tempfile
from dataclasses import dataclass
from typing import Callable, Iterator, Optional

from processes import HOST, PATIENCE, PROXY_CORE, Server, free_port, serve

HERE = pathlib.Path(__file__).resolve().parent


@dataclass(frozen=True)
class Setup:
    folder: pathlib.Path
    port: int
    origin_port: int
    cache_size: str  # Larder's; every peer has 1 GiB


@dataclass(frozen=True)
class Proxy:
    command: Callable[[Setup], list[str]]
    hit_status: Optional[str] = None  # what Cache-Status starts with on a hit


def _larder(setup: Setup) -> list[str]:
    return [os.environ.get("LARDER", str(HERE.parents[1] / "larder")), "-c", os.devnull,
            "--name", "larder", "--listen", f"{HOST}:{setup.port}", "--admin-listen", "off",
            "--threads", "1", "--access-log", "off", "--dns-server", HOST,
            "--cache-dir", str(setup.folder / "cache"), "--cache-size", setup.cache_size]


def _peer(name: str) -> Proxy:
    return Proxy(lambda setup: [str(HERE / "peer"), name, str(setup.folder), str(setup.port),
                                str(setup.origin_port)])


PROXIES = {
    "larder": Proxy(_larder, hit_status="larder; hit"),
    "nginx": _peer("nginx"),
    "squid": _peer("squid"),
    "trafficserver": _peer("trafficserver"),
    "varnish": _peer("varnish"),
}


@contextlib.contextmanager
def run_proxy(name: str, origin_port: int, cache_size: str = "1G") -> Iterator[Server]:
    """Starts it with an empty cache, under TMPDIR."""
    with tempfile.TemporaryDirectory(prefix="larder-bench-") as folder:
        os.chmod(folder, 0o755)  # peers that are started as root become other users
        setup = Setup(pathlib.Path(folder), free_port(), origin_port, cache_size)
        with serve(PROXIES[name].command(setup), setup.port, PROXY_CORE,
                   setup.folder / "output.log") as server:
            yield server


def connect(port: int) -> contextlib.closing[http.client.HTTPConnection]:
    return contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=PATIENCE))
