"""What the end-to-end tests share. The fixtures that hand these out are in conftest.py."""

from .cases import cases
from .client import Client, Response
from .dns import Dnsmasq, NameServer
from .events import Listener
from .larder import Larder, run_larder
from .origin import Gate, Origin, Reply, Request, black_hole, echo, fresh, hang_up, reset, stale
from .programs import chromium, curl, htpasswd, openssl, self_signed
from .tls import Authority, inside, trusting
from .waiting import PATIENCE, eventually
from .wire import Truncated, basic, chunk, http_date, noise

__all__ = [
    "Listener",
    "Client", "Dnsmasq", "Gate", "Larder", "NameServer", "Origin", "PATIENCE", "Reply", "Request",
    "Response", "Truncated", "black_hole", "cases", "chromium", "chunk", "curl", "echo",
    "eventually", "fresh", "hang_up", "http_date", "noise", "reset", "run_larder", "self_signed",
    "stale",
    "Authority", "basic", "htpasswd", "inside", "openssl", "trusting",
]
