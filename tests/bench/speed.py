"""Requests per second of a proxy's own CPU. The wall rate says less, since wrk saturates first."""

import json
import statistics
import subprocess
import sys
from dataclasses import dataclass
from typing import Iterable, Optional

from origin import Origin, run_origin
from processes import FAULTS, HOST, PATIENCE, PROXY_CORE, Failure, Server
from proxies import HERE, PROXIES, connect, run_proxy
from workloads import Kind, Workload

RECENT_MISSES = 10_000  # few enough for every cache to hold them all
SAMPLED_MISSES = 200


@dataclass(frozen=True)
class Load:
    """What load.lua prints."""
    requests: int
    received: int
    seconds: float
    p99: float
    errors: int


@dataclass(frozen=True)
class Result:
    cpu_rate: float
    wall_rate: float
    p99: float


@dataclass(frozen=True)
class Run:
    """One proxy, newly started, under one workload."""
    workload: Workload
    origin: Origin
    proxy: Server
    hit_status: Optional[str]

    def fetch(self, numbers: Iterable[int], series: str = "", hits: bool = False) -> int:
        """Checks the answers to these of wrk's requests. Returns how many reached the origin."""
        before = self.origin.requests()
        with connect(self.proxy.port) as connection:
            for number in numbers:
                file = number % self.workload.files
                url = self.origin.url(self.workload.path(file))
                connection.request("GET", f"{url}?{series}-{number}" if series else url)
                response = connection.getresponse()
                if response.status != 200 or response.read() != self.origin.body(file):
                    raise Failure(f"a wrong answer, with status {response.status}, for {url}")
                status = response.getheader("Cache-Status", "")
                if hits and self.hit_status and not status.startswith(self.hit_status):
                    raise Failure(f"no hit for {url}: {status}")
        return self.origin.requests() - before

    def load(self, seconds: int, series: str, check_bodies: bool) -> Load:
        workload = self.workload
        wrk = subprocess.run(
            ["wrk", "--threads", "1", "--connections", str(workload.connections),
             "--duration", str(seconds), "--timeout", str(PATIENCE),
             "--script", str(HERE / "load.lua"), f"http://{HOST}:{self.proxy.port}", "--",
             self.origin.url(workload.path(0)).removesuffix("0"), str(workload.files),
             "keep-alive" if workload.keep_alive else "close",
             series if workload.kind is Kind.MISS else "-",
             str(self.origin.files) if check_bodies else "-"],
            stdout=subprocess.PIPE, text=True, check=True)
        load = Load(**json.loads(wrk.stdout.splitlines()[-1]))
        if load.errors or not load.requests or load.received < load.requests * workload.size:
            raise Failure(f"wrk met errors or wrong bodies:\n{wrk.stdout}")
        return load

    def stored_share(self, load: Load) -> float:
        """Of the latest misses, but for those that wrk may have left unfinished."""
        recent = range(2, load.requests - self.workload.connections)[-RECENT_MISSES:]
        sample = recent[::len(recent) // SAMPLED_MISSES + 1]
        return 1 - self.fetch(sample, "timed") / len(sample) if sample else 0

    def measure(self, seconds: int) -> Result:
        kind, everything = self.workload.kind, range(self.workload.files)
        self.fetch(everything)
        self.proxy.pin(PROXY_CORE)
        self.load(1, "warm", check_bodies=True)

        cpu, fetched = self.proxy.settled_cpu_seconds(), self.origin.requests()
        load = self.load(seconds, "timed", check_bodies=False)
        cpu, fetched = self.proxy.settled_cpu_seconds() - cpu, self.origin.requests() - fetched

        if (fetched > 0) if kind is Kind.HIT else (fetched < load.requests):
            raise Failure(f"{fetched} of {load.requests} requests reached the origin")
        counted = load.requests * (self.stored_share(load) if kind is Kind.MISS else 1)
        self.fetch(everything, hits=kind is Kind.HIT)
        return Result(counted / cpu, counted / load.seconds, load.p99)


def _report(workload: Workload, results: dict[str, list[Result]]) -> None:
    print(f"\n{workload.title}: {workload.files:,} files, {workload.connections} connections\n")
    print("| Proxy         | Per CPU-second |       Range of runs | Per second |  p99, ms |")
    print("|---------------|---------------:|--------------------:|-----------:|---------:|")
    medians = {}
    for name, runs in results.items():
        rates = [run.cpu_rate for run in runs]
        medians[name] = statistics.median(rates)
        spread = f"{min(rates):,.0f} to {max(rates):,.0f}"
        print(f"| {name:13} | {medians[name]:14,.0f} | {spread:>19} "
              f"| {statistics.median(run.wall_rate for run in runs):10,.0f} "
              f"| {statistics.median(run.p99 for run in runs) * 1000:8.2f} |")
    larder = medians.pop("larder", None)
    if larder is not None and any(medians.values()):
        best = max(medians, key=medians.__getitem__)
        print(f"\nLarder is at {larder / medians[best]:.2f} times {best}; "
              f"the target is {workload.target}.")


def compare(workload: Workload, names: list[str], rounds: int, seconds: int) -> bool:
    """Prints medians over interleaved runs. A proxy that fails a check gets no figure."""
    results: dict[str, list[Result]] = {name: [] for name in names}
    with run_origin(workload) as origin:
        for _ in range(rounds):
            for name in list(results):
                try:
                    with run_proxy(name, origin.port) as proxy:
                        run = Run(workload, origin, proxy, PROXIES[name].hit_status)
                        results[name].append(run.measure(seconds))
                except FAULTS as fault:
                    print(f"{workload.title}, {name}: {fault}", file=sys.stderr)
                    del results[name]
    _report(workload, results)
    return len(results) == len(names)
