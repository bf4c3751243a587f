"""The `forkreduce` command."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from ..core.errors import needs_extra


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        with needs_extra("cli", "The command"):
            from .commands import dispatch
    except ImportError as error:
        print(f"forkreduce: {error}", file=sys.stderr)
        return 2
    return dispatch(arguments)
