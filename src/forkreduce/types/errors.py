"""Exceptions for callers' mistakes, and warnings."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


class ForkReduceError(Exception):
    """A mistake in how the library was called, or input that it cannot use.

    Attributes:
        message: What went wrong, and what to do about it.
        code: A short name for the cause, for programs to test.
        reason: For a file that cannot be read, the cause alone, with no path and no advice for programmers.
    """

    def __init__(self, message: str, *, code: str = "", reason: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.reason = reason


class ArgumentError(ForkReduceError, ValueError):
    """An argument that cannot be used. It is also a `ValueError`, as Python's own errors of this kind are."""

    def __init__(self, message: str, *, code: str = "bad_argument") -> None:
        super().__init__(message, code=code)


class UnregisteredOutputError(ForkReduceError):
    """An output type that was not given to `build(outputs=...)`."""


class PrefixMismatchWarning(UserWarning):
    """A query's history does not start with the session's documents, so it misses the cache."""


class ContextEstimateWarning(UserWarning):
    """A prompt is estimated to be larger than `Policy.context_limit`."""


class CacheMissWarning(UserWarning):
    """Many calls shared a large prefix, and the provider read none of it from its cache."""


def require_argument(holds: object, message: str) -> None:
    """Raise `ArgumentError` with this message, unless the condition holds."""
    if not holds:
        raise ArgumentError(message)


def require_count(name: str, value: object) -> None:
    """Refuse anything but a whole number from 1 up."""
    require_argument(isinstance(value, int) and value >= 1, f"{name} must be a whole number, 1 or more.")


def require_hook(hook: object, what: str, *members: str) -> None:
    """Refuse a user's hook that lacks one of these members, or that is a class where an instance is due."""
    if isinstance(hook, type):
        raise ArgumentError(f"{what} must be an instance: write {hook.__name__}().", code="bad_hook")
    missing = [name for name in members if not hasattr(hook, name)]
    if missing == ["__call__"]:
        raise ArgumentError(f"{what} must be callable, and {hook!r} is not.", code="bad_hook")
    if missing:
        raise ArgumentError(
            f"{what} must be an object with {' and '.join(missing)}, and {hook!r} is not.", code="bad_hook"
        )


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import into a one-line install hint."""
    try:
        yield
    except ImportError as error:
        hint = f'{purpose} needs the "{extra}" extra. Install again with it, as in: pip install ".[{extra}]"'
        raise ImportError(hint) from error
