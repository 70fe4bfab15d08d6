"""The origin for the speed runs: nginx, serving files of random bytes."""

import contextlib
import pathlib
import random
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from typing import Iterator, Optional

from processes import HOST, LOAD_CORE, connect, free_port, serve
from workloads import Way, Workload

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
    listen %(status)s;
    listen %(main)s backlog=4096 %(tls)s;
    location /cacheable/ { alias files/; add_header Cache-Control max-age=86400; }
    location /uncacheable/ { alias files/; add_header Cache-Control "no-store, private"; }
    location = /status { stub_status; }
  }
}
"""


@dataclass
class Origin:
    port: int
    files: pathlib.Path = pathlib.Path()  # named 0, 1, 2 and so on
    certificate: Optional[pathlib.Path] = None  # if it speaks TLS
    status_port: int = 0
    _status_requests: int = 0

    def url(self, path: str) -> str:
        return f"http://{HOST}:{self.port}{path}"

    def body(self, number: int) -> bytes:
        return (self.files / str(number)).read_bytes()

    def requests(self) -> int:
        """How many have reached it, besides those that this makes."""
        self._status_requests += 1
        with connect(self.status_port) as connection:
            connection.request("GET", "/status")
            totals = connection.getresponse().read().splitlines()[2]
        return int(totals.split()[2]) - self._status_requests


def _secure(origin: Origin, folder: pathlib.Path) -> str:
    """Makes its certificate, and returns what follows the address in nginx's `listen`."""
    folder.chmod(0o755)
    origin.certificate = folder / "origin.pem"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj",
                    f"/CN={HOST}", "-addext", f"subjectAltName=IP:{HOST}", "-out", "origin.pem",
                    "-keyout", "origin.key"], cwd=folder, check=True, capture_output=True)
    return "ssl; ssl_certificate origin.pem; ssl_certificate_key origin.key"


@contextlib.contextmanager
def run_origin(workload: Workload) -> Iterator[Origin]:
    with tempfile.TemporaryDirectory(prefix="larder-bench-") as name:
        folder = pathlib.Path(name)
        origin = Origin(free_port(), folder / "files" / str(workload.size), None, free_port())
        origin.files.mkdir(parents=True)
        for number in range(workload.files):
            (origin.files / str(number)).write_bytes(random.Random(number).randbytes(workload.size))
        (folder / "nginx.conf").write_text(CONFIGURATION % {
            "main": f"{HOST}:{origin.port}", "status": f"{HOST}:{origin.status_port}",
            "tls": _secure(origin, folder) if workload.way is Way.INTERCEPTED else ""})
        nginx = shutil.which("nginx") or "/usr/sbin/nginx"
        command = [nginx, "-p", name, "-c", "nginx.conf", "-e", "stderr"]
        with serve(command, origin.port, LOAD_CORE, folder / "output.log"):
            yield origin
