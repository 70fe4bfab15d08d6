"""A real HAProxy that runs contrib/haproxy.cfg, with only its addresses and its user changed."""

import contextlib
import os
import pathlib
import re
import shutil
import socket
import subprocess
from typing import Iterator

from .waiting import PATIENCE

SHIPPED = pathlib.Path(__file__).resolve().parents[3] / "contrib/haproxy.cfg"


@contextlib.contextmanager
def haproxy(folder: pathlib.Path, nodes: list[str]) -> Iterator[tuple[str, int]]:
    """Gives its address. What it says goes to haproxy.log in the folder."""
    program = shutil.which("haproxy", path=os.environ["PATH"] + ":/usr/sbin")
    assert program, "haproxy is missing; on Debian, install the package of that name"
    with socket.create_server(("127.0.0.1", 0)) as listener, \
            (folder / "haproxy.log").open("w") as log:
        rest = iter(nodes)
        text = re.sub(r"(?m)^( +server \S+ )\S+", lambda line: line[1] + next(rest),
                      SHIPPED.read_text())
        text = re.sub(r"(?m)^ +bind .*", f"    bind fd@{listener.fileno()}", text)
        (folder / "haproxy.cfg").write_text(re.sub(r"(?m)^ +(user|group) .*\n", "", text))
        # -n keeps it within the descriptors of an ordinary user.
        process = subprocess.Popen([program, "-db", "-n", "200", "-f", folder / "haproxy.cfg"],
                                   stderr=log, pass_fds=[listener.fileno()])
        address = listener.getsockname()
    try:
        yield address
    finally:
        process.terminate()
        process.wait(PATIENCE)
        print((folder / "haproxy.log").read_text())
