"""Name servers on loopback: a scripted one that every Larder is pointed at, and a real dnsmasq."""

import contextlib
import ipaddress
import pathlib
import socket
import socketserver
import struct
import threading
from typing import Any, Iterator

from .origin import free_port
from .programs import locate, running
from .waiting import eventually

A, CNAME, AAAA = 1, 5, 28
SERVER_FAILURE, NO_SUCH_NAME = 2, 3
TRUNCATED = 0x0200


class NameServer:
    """`names` gives each name its addresses; other names do not exist. Questions about a name in
    `withheld` are answered only on release(). A (name, kind) in `failing` gets SERVFAIL, and one in
    `dropped` nothing."""

    ttl = 300

    def __init__(self, host: str = "127.0.0.1", port: int = 0) -> None:
        self.names: dict[str, list[str]] = {"origin.test": ["127.0.0.1"]}
        self.withheld: set[str] = set()
        self.failing: set[tuple[str, int]] = set()
        self.dropped: set[tuple[str, int]] = set()
        self.questions: list[tuple[str, int]] = []
        self._unsent: list[tuple[bytes, tuple[str, int]]] = []
        self._lock = threading.Lock()
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind((host, port))
        self.address = "%s:%d" % self._socket.getsockname()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def __enter__(self) -> "NameServer":
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.sendto(b"", self._socket.getsockname())
        self._thread.join()
        self._socket.close()

    def asked(self, name: str) -> int:
        """How often the name's IPv4 address was asked for."""
        return self.questions.count((name, A))

    def release(self) -> None:
        with self._lock:
            self.withheld.clear()
            while self._unsent:
                self._socket.sendto(*self._unsent.pop())

    def release_first(self) -> None:
        """Answers only the earliest question of each kind, as a slow server does at first."""
        with self._lock:
            first = {answer[12:]: (answer, asker) for answer, asker in reversed(self._unsent)}
            for answer, asker in first.values():
                self._socket.sendto(answer, asker)

    def _serve(self) -> None:
        while True:
            query, asker = self._socket.recvfrom(4096)
            if not query:
                return
            query, name, kind = _question(query)
            answer = self._answer(query, name, kind)
            with self._lock:
                self.questions.append((name, kind))
                if name in self.withheld:
                    self._unsent.append((answer, asker))
                elif answer:
                    self._socket.sendto(answer, asker)

    def _answer(self, query: bytes, name: str, kind: int) -> bytes:
        """A subclass returns no bytes to leave the question unanswered."""
        if (name, kind) in self.dropped:
            return b""
        if (name, kind) in self.failing:
            return query[:2] + struct.pack("!5H", 0x8180 | SERVER_FAILURE, 1, 0, 0, 0) + query[12:]
        records = [struct.pack("!HHHIH", 0xC00C, its_kind, 1, self.ttl, len(data)) + data
                   for its_kind, data in map(_record, self.names.get(name, []))
                   if its_kind in (kind, CNAME)]
        flags = 0x8180 | (0 if name in self.names else NO_SUCH_NAME)
        counts = struct.pack("!5H", flags, 1, len(records), 0, 0)
        return query[:2] + counts + query[12:] + b"".join(records)


class TruncatingServer(NameServer):
    """Has no room for its answers over UDP, and gives them over TCP."""

    def __init__(self) -> None:
        super().__init__(port=free_port())
        self._tcp = socketserver.ThreadingTCPServer(self._socket.getsockname(), self._converse)
        threading.Thread(target=self._tcp.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self._tcp.shutdown()
        self._tcp.server_close()
        super().__exit__()

    def _answer(self, query: bytes, name: str, kind: int) -> bytes:
        return query[:2] + struct.pack("!5H", 0x8180 | TRUNCATED, 1, 0, 0, 0) + query[12:]

    def _converse(self, connection: socket.socket, *_: Any) -> Any:
        with connection.makefile("rb") as stream:
            while length := stream.read(2):
                answer = super()._answer(*_question(stream.read(int.from_bytes(length, "big"))))
                connection.sendall(len(answer).to_bytes(2, "big") + answer)


def _question(query: bytes) -> tuple[bytes, str, int]:
    """The query up to the end of its question, the name and the kind."""
    labels, at = [], 12
    while length := query[at]:
        labels.append(query[at + 1:at + 1 + length].decode("latin-1").lower())
        at += 1 + length
    return query[:at + 5], ".".join(labels), int.from_bytes(query[at + 1:at + 3], "big")


def _record(value: str) -> tuple[int, bytes]:
    """A value that is not an address is an alias."""
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(value)
        return A if address.version == 4 else AAAA, address.packed
    labels = [*value.encode().split(b"."), b""]
    return CNAME, b"".join(bytes([len(label)]) + label for label in labels)


@contextlib.contextmanager
def dnsmasq(log: pathlib.Path) -> Iterator[str]:
    """Gives its address. It knows origin.test as 127.0.0.1, and has no server to ask about other
    names."""
    port = free_port()
    command = [locate("dnsmasq", "dnsmasq-base"), "--no-daemon", "--conf-file=/dev/null",
               "--no-resolv", "--no-hosts", "--bind-interfaces", "--listen-address=127.0.0.1",
               f"--port={port}", "--local=/#/", "--host-record=origin.test,127.0.0.1",
               "--log-queries", "--log-facility=-"]
    with running(command, log) as process:
        eventually(lambda: process.poll() is not None or "started" in log.read_text())
        assert process.poll() is None, "dnsmasq has ended"
        yield f"127.0.0.1:{port}"
