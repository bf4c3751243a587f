"""Serve the simulator until interrupted. The first line printed is its URL."""

from __future__ import annotations

import argparse
import pkgutil
import threading
from contextlib import suppress

from . import Prices, Simulator


def main() -> None:
    parser = argparse.ArgumentParser("python -m simulator", description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--port", type=int)
    parser.add_argument("--time-scale", type=float)
    parser.add_argument("--window", type=int)
    parser.add_argument("--max-in-flight", type=int)
    parser.add_argument("--strict", action="store_true")
    parser.add_argument("--omit-usage", action="store_true")
    parser.add_argument("--prices", type=Prices.listed, metavar="MODEL", help="bill at this model's list price")
    parser.add_argument("--respond", type=pkgutil.resolve_name, metavar="MODULE:NAME")
    parser.add_argument("--faults", type=pkgutil.resolve_name, metavar="MODULE:NAME")
    with Simulator(**vars(parser.parse_args())) as simulator, suppress(KeyboardInterrupt):
        print(simulator.url, flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
