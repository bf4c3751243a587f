"""Writing and reading a saved result's file."""

from __future__ import annotations

import errno
import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from ..types.errors import ForkReduceError

T = TypeVar("T")


def write_private(path: str | os.PathLike[str], content: Iterable[bytes]) -> None:
    """Only its owner can read the file, and a crash leaves either the old content or the new."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    if target.exists() and not target.is_file():
        raise ForkReduceError(f"Cannot save to {path}: it is not a file.", code="bad_path")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _replace(target, content)
    except OSError as error:
        raise ForkReduceError(f"Cannot save to {path}: {error.strerror}.", code="bad_path") from error


def append_private(path: Path, line: bytes) -> None:
    """Add a line to a file that only its owner can read, and sync it. Several processes may do so at once."""
    try:
        with open(path, "a+b", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.seek(max(file.tell() - 1, 0))
            content = line + b"\n"
            if file.read(1) not in (b"", b"\n"):  # A crash cut the last line short.
                content = b"\n" + content
            # One write keeps the line whole among other writers.
            if file.write(content) != len(content):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            os.fsync(file.fileno())
    except OSError as error:
        raise ForkReduceError(f"Cannot save to {path}: {error.strerror}.", code="bad_path") from error


def folder_of(path: str | os.PathLike[str]) -> Path:
    """The folder that a file really lies in."""
    return Path(os.path.realpath(os.path.expanduser(path))).parent


def read_saved(path: str | os.PathLike[str], parse: Callable[[bytes], T]) -> T:
    """Whatever goes wrong, the error names the file."""
    try:
        content = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise ForkReduceError(f"Cannot read {str(path)[:300]}: {error.strerror}.", code="bad_path") from error
    try:
        return parse(content)
    except ForkReduceError as error:
        raise ForkReduceError(f"{path}: {error}", code=error.code) from None


def _replace(target: Path, content: Iterable[bytes]) -> None:
    descriptor, draft = tempfile.mkstemp(prefix=".forkreduce-", dir=target.parent)
    try:
        with open(descriptor, "wb") as file:
            file.writelines(content)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, target)
    finally:
        Path(draft).unlink(missing_ok=True)
