"""Serve the simulator until interrupted. The first line printed is its URL."""

from __future__ import annotations

import threading
from contextlib import suppress

from . import Simulator

with Simulator() as simulator, suppress(KeyboardInterrupt):
    print(simulator.url, flush=True)
    threading.Event().wait()
