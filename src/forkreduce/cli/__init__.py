"""The `forkreduce` command: options and printing, over the library's public names alone."""

from __future__ import annotations

import atexit
import gc
import sys
from collections.abc import Sequence

NEEDS_EXTRA = 'The command needs the "cli" extra. Install again with it, as in: pip install ".[cli]"'


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, or with those of the process. Returns the exit code."""
    if arguments is None:  # Otherwise the process is a caller's.
        _collect_less()
    try:
        from .commands import dispatch
    except ImportError:
        print(f"forkreduce: {NEEDS_EXTRA}", file=sys.stderr)
        return 2
    return dispatch(arguments)


def _collect_less() -> None:
    """Searching the imported libraries for garbage, as they load and again at exit, takes a third of a small job."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
