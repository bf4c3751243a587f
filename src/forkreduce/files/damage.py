"""Turning a parser's failure into a refusal."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ..types.errors import ForkReduceError


@contextmanager
def refusing_damage(kind: str) -> Iterator[None]:
    """Parsers fail on damaged bytes in any way at all. A panic in one written in Rust is not even an `Exception`."""
    try:
        yield
    except (ForkReduceError, ImportError, MemoryError, RecursionError):
        raise
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise ForkReduceError(f"It is damaged, or not {kind} ({error}).", code="damaged_file") from error
