"""What Ctrl-C and SIGTERM do."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

WAITING = "Stopping. Waiting for the calls in flight, so that they are kept. Press Ctrl-C again to give them up."

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def on_signals(*steps: Callable[[], object]) -> Iterator[list[int]]:
    """Each Ctrl-C or SIGTERM takes the next step, and one after the last ends the process. Gives those received."""
    loop = asyncio.get_running_loop()
    received: list[int] = []

    def handle(number: int, _: object) -> None:
        if len(received) == len(steps):
            raise KeyboardInterrupt
        loop.call_soon_threadsafe(steps[len(received)])
        received.append(number)

    earlier = {number: signal.signal(number, handle) for number in _SIGNALS}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
