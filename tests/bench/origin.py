"""The origin for the speed runs: nginx, serving files of random bytes."""

import contextlib
import pathlib
import random
import shutil
import tempfile
from dataclasses import dataclass
from typing import Iterator

from processes import HOST, LOAD_CORE, free_port, serve
from proxies import connect
from workloads import Workload

CONFIGURATION = """
daemon off;
master_process off;
pid pid;
events { worker_connections 1000; }
http {
  access_log off;
  sendfile on;
  keepalive_requests 100000000;
  open_file_cache max=500;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
  uwsgi_temp_path temp; scgi_temp_path temp;
  server {
    listen %s backlog=4096;
    location /cacheable/ { alias files/; add_header Cache-Control max-age=86400; }
    location /uncacheable/ { alias files/; add_header Cache-Control "no-store, private"; }
    location = /status { stub_status; }
  }
}
"""


@dataclass
class Origin:
    port: int
    files: pathlib.Path  # named 0, 1, 2 and so on
    _status_requests: int = 0

    def url(self, path: str) -> str:
        return f"http://{HOST}:{self.port}{path}"

    def body(self, number: int) -> bytes:
        return (self.files / str(number)).read_bytes()

    def requests(self) -> int:
        """How many have reached it, besides those that this makes."""
        self._status_requests += 1
        with connect(self.port) as connection:
            connection.request("GET", "/status")
            totals = connection.getresponse().read().splitlines()[2]
        return int(totals.split()[2]) - self._status_requests


@contextlib.contextmanager
def run_origin(workload: Workload) -> Iterator[Origin]:
    with tempfile.TemporaryDirectory(prefix="larder-bench-") as name:
        folder = pathlib.Path(name)
        origin = Origin(free_port(), folder / "files" / str(workload.size))
        origin.files.mkdir(parents=True)
        for number in range(workload.files):
            (origin.files / str(number)).write_bytes(random.Random(number).randbytes(workload.size))
        (folder / "nginx.conf").write_text(CONFIGURATION % f"{HOST}:{origin.port}")
        nginx = shutil.which("nginx") or "/usr/sbin/nginx"
        command = [nginx, "-p", name, "-c", "nginx.conf", "-e", "stderr"]
        with serve(command, origin.port, LOAD_CORE, folder / "output.log"):
            yield origin
