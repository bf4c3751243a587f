"""The `forkreduce` command."""

from __future__ import annotations

import atexit
import gc
import sys
from collections.abc import Sequence

from ..core.errors import needs_extra


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:  # Otherwise the process is a caller's.
        _collect_less()
    try:
        with needs_extra("cli", "The command"):
            from .commands import dispatch
    except ImportError as error:
        print(f"forkreduce: {error}", file=sys.stderr)
        return 2
    return dispatch(arguments)


def _collect_less() -> None:
    """Searching the imported libraries for garbage, as they load and again at exit, takes a third of a small job."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
