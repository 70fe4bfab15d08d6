"""Waiting for events. No test passes because time went by; a deadline only ends one that hangs."""

import time
from typing import Callable, TypeVar

PATIENCE = 20.0  # seconds

T = TypeVar("T")


def eventually(probe: Callable[[], T], what: str = "the condition") -> T:
    """Asks until the answer is true, and returns it."""
    deadline = time.monotonic() + PATIENCE
    pause = 0.002
    while not (answer := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
        pause = min(2 * pause, 0.05)
    return answer
