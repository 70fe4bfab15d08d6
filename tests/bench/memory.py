"""The heap that a proxy adds while 1 GiB passes through it to a slow receiver."""

import concurrent.futures
import contextlib
import http.server
import io
import random
import sys
import threading
import time
from typing import Any, Callable, Iterator

import origin as origins
from processes import FAULTS, HOST, Failure, Server, connect
from proxies import run_proxy
from workloads import MIB

BLOCK = random.Random(0).randbytes(MIB)
BLOCKS = 1024
STALL_SECONDS = 2
BLOCKS_PER_SECOND = 100
TARGET = 16 * MIB


def _blocks(count: int) -> Iterator[bytes]:
    """Each carries its number, so that one that is lost or repeated shows."""
    return (number.to_bytes(4, "big") + BLOCK[4:] for number in range(count))


def _receive_slowly(stream: io.BufferedIOBase) -> bool:
    time.sleep(STALL_SECONDS)
    for block in _blocks(BLOCKS):
        if stream.read(MIB) != block:
            return False
        time.sleep(1 / BLOCKS_PER_SECOND)
    return True


class Origin(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    requests = 0

    def _answer(self, status: int, blocks: int) -> None:
        cacheable = self.path.endswith("/cacheable")
        self.send_response(status)
        self.send_header("Cache-Control", "max-age=3600" if cacheable else "no-store")
        self.send_header("Content-Length", str(blocks * MIB))
        self.send_header("Connection", "close")
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            for block in _blocks(blocks):
                self.wfile.write(block)

    def do_GET(self) -> None:
        Origin.requests += 1
        self._answer(200, 0 if self.path.endswith("/empty") else BLOCKS)

    def do_PUT(self) -> None:
        self._answer(200 if _receive_slowly(self.rfile) else 400, 0)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _download(port: int, url: str) -> bool:
    with connect(port) as connection:
        connection.request("GET", url)
        response = connection.getresponse()
        return response.status == 200 and _receive_slowly(response)


def _upload(port: int, url: str) -> bool:
    with connect(port) as connection:
        connection.request("PUT", url, _blocks(BLOCKS), {"Content-Length": str(BLOCKS * MIB)})
        return connection.getresponse().status == 200


def _is_hit(port: int, url: str) -> bool:
    before = Origin.requests
    with connect(port) as connection:
        connection.request("GET", url)
        return connection.getresponse().status == 200 and Origin.requests == before


TRANSFERS: dict[str, Callable[[int, str], bool]] = {
    "cacheable": _download,
    "uncacheable": _download,
    "upload": _upload,
}


def _heap_added(proxy: Server, origin_url: str, transfer: str) -> int:
    _is_hit(proxy.port, f"{origin_url}/empty")  # what any first request allocates is not counted
    peak = before = proxy.heap_bytes()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        intact = pool.submit(TRANSFERS[transfer], proxy.port, f"{origin_url}/{transfer}")
        while concurrent.futures.wait([intact], timeout=0.05).not_done:
            peak = max(peak, proxy.heap_bytes())
    if not intact.result():
        raise Failure("the body did not arrive intact")
    return peak - before


def _measure(name: str, transfer: str, origin_port: int) -> bool:
    origin_url = f"http://{HOST}:{origin_port}"
    with run_proxy(name, origins.Origin(origin_port), ("--cache-size", "4G")) as proxy:
        added = _heap_added(proxy, origin_url, transfer)
        stored = transfer == "cacheable" and _is_hit(proxy.port, f"{origin_url}/{transfer}")
    print(f"| {name:13} | {transfer:11} | {added / MIB:15.1f} | {'yes' if stored else 'no':6} |")
    return name != "larder" or (added < TARGET and stored == (transfer == "cacheable"))


def compare(names: list[str]) -> bool:
    """Prints a table. False if a transfer fails, or Larder passes its limit or does not store."""
    print(f"\nPeak RssAnon added by 1 GiB, to a receiver that stalls for {STALL_SECONDS} s and "
          f"then takes at most {BLOCKS_PER_SECOND} MiB/s.\n"
          f"Larder's limit is {TARGET // MIB} MiB.\n")
    print("| Proxy         | Transfer    | Heap added, MiB | Stored |")
    print("|---------------|-------------|----------------:|--------|")
    sound = True
    with http.server.ThreadingHTTPServer((HOST, 0), Origin) as origin:
        threading.Thread(target=origin.serve_forever, daemon=True).start()
        for name in names:
            for transfer in TRANSFERS:
                try:
                    sound &= _measure(name, transfer, origin.server_port)
                except FAULTS as fault:
                    print(f"{transfer}, {name}: {fault}", file=sys.stderr)
                    sound = False
        origin.shutdown()
    return sound
