"""A client of /api/events."""

import json
import re
from typing import Any

from .larder import Larder


class Listener:
    """HTTP/1.0 has no chunks, so the events are the bytes on the wire."""

    def __init__(self, larder: Larder, window: int = 0, **fields: Any) -> None:
        self.client = larder.connect(larder.admin_addresses[0], window=window)
        self.head = self.client.ask("/api/events", version="1.0", **fields).head()
        self._text = b""

    def next(self) -> tuple[str, Any]:
        """The name of the next event, and its data."""
        while True:
            while b"\n\n" not in self._text:
                more = self.client.read_some()
                assert more, "the stream has ended"
                self._text += more
            event, self._text = self._text.split(b"\n\n", 1)
            if match := re.fullmatch(rb"(?:event: (\w+)\n)?data: ([ -~]+)", event):
                return (match[1] or b"message").decode(), json.loads(match[2])
            assert re.fullmatch(rb":[ -~]*", event)
