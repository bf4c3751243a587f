"""Exceptions for callers' mistakes, and warnings."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


class ForkReduceError(Exception):
    """A mistake in how the library was called, or input that it cannot use."""

    def __init__(self, message: str, *, code: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.code = code


class UnregisteredOutputError(ForkReduceError):
    """An output type that was not given to `build(outputs=...)`."""


class PrefixMismatchWarning(UserWarning):
    """A query's history does not start with the session's documents, so it misses the cache."""


class ContextEstimateWarning(UserWarning):
    """A prompt is estimated to be larger than `Policy.context_limit`."""


class CacheMissWarning(UserWarning):
    """Many calls shared a large prefix, and the provider read none of it from its cache."""


def require_argument(holds: object, message: str) -> None:
    if not holds:
        raise ForkReduceError(message, code="bad_argument")


def require_count(name: str, value: object) -> None:
    require_argument(isinstance(value, int) and value >= 1, f"{name} must be a whole number, 1 or more.")


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import into a one-line install hint."""
    try:
        yield
    except ImportError as error:
        hint = f'{purpose} needs the "{extra}" extra. Install again with it, as in: pip install ".[{extra}]"'
        raise ImportError(hint) from error
