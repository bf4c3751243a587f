"""Parsing files in a process of its own, which is ended if it takes too much memory or time.

The process is a fresh interpreter. So it needs no `__main__` guard in the user's script, and works in a notebook.
The parent writes a line of JSON and the file's bytes. The worker writes empty lines as it makes progress, and then
one line with the outcome.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import IO, Literal, cast

import psutil
from pydantic import BaseModel

from ..types.documents import Document
from ..types.errors import ForkReduceError
from . import limits
from .loading import parse

_START = f"import json, sys; sys.path[:] = json.loads(sys.argv[1]); from {__name__} import serve; serve()"
_WATCH_SECONDS = 0.05


class Outcome(BaseModel):
    """A parsed file, or why it was refused. This is also what the store keeps."""

    version: Literal[1] = 1
    document: Document | None = None
    code: str = ""
    message: str = ""


def outcome_of(data: bytes, name: str) -> Outcome:
    """Parse the file in this process."""
    try:
        return Outcome(document=parse(data, name))
    except ForkReduceError as error:
        return Outcome(code=error.code, message=error.message)
    except ImportError as error:
        return Outcome(code="missing_extra", message=str(error))
    except MemoryError:
        return Outcome(code="file_too_large", message="Reading it needs more memory than there is.")
    except Exception as error:
        return Outcome(code="damaged_file", message=f"Its reader failed ({type(error).__name__}).")


class Worker:
    """One such process, as its parent sees it. It reads one file at a time."""

    def __init__(self) -> None:
        # -P keeps the working folder off the path. In a session of its own, it does not get the terminal's Ctrl-C.
        command = [sys.executable, "-P", "-c", _START, json.dumps(list(map(str, sys.path)))]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
        )
        self._input = cast(IO[bytes], self._process.stdin)
        self._output = cast(IO[bytes], self._process.stdout)
        self._last_progress = 0.0
        self._excess = ""

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def parse(self, data: bytes, name: str) -> Outcome:
        """Block until the file is parsed. Raises `ForkReduceError` if the process does not survive it."""
        finished = threading.Event()
        self._last_progress = time.monotonic()
        threading.Thread(target=self._watch, args=[len(data), finished], daemon=True).start()
        try:
            line = self._exchange(data, name)
        finally:
            finished.set()
        if line.endswith(b"\n"):
            return Outcome.model_validate_json(line)
        self.close()
        if self._excess:
            raise ForkReduceError(f"Reading it took more than the limit of {self._excess}.", code="file_too_large")
        raise ForkReduceError("Its reader crashed, or ran out of memory.", code="damaged_file")

    def kill(self) -> None:
        """End the process. This is safe while another thread waits in `parse`."""
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self._output.close()
        with suppress(OSError):
            self._input.close()

    def _exchange(self, data: bytes, name: str) -> bytes:
        try:
            self._input.write(json.dumps([name, len(data)]).encode() + b"\n")
            self._input.write(data)
            self._input.flush()
        except OSError:
            return b""
        while (line := self._output.readline()) == b"\n":
            self._last_progress = time.monotonic()
        return line

    def _watch(self, size: int, finished: threading.Event) -> None:
        """The parent does the watching, since a library's C code can keep every thread of the worker from running."""
        seconds = limits.MAX_SILENT_SECONDS + size // limits.MB
        with suppress(psutil.Error):
            process = psutil.Process(self._process.pid)
            while not finished.wait(_WATCH_SECONDS):
                if process.memory_info().rss > limits.MAX_MEMORY_BYTES + 2 * size:
                    self._excess = f"{limits.MAX_MEMORY_BYTES // limits.MB:,} MB of memory"
                elif time.monotonic() - self._last_progress > seconds:
                    self._excess = f"{seconds:g} seconds"
                if self._excess:
                    self.kill()
                    return


def serve() -> None:
    """The worker's loop, which ends when the parent closes the pipe."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not be taken for a reply.
    threading.Thread(target=_end_with_parent, args=[psutil.Process(os.getppid())], daemon=True).start()

    def send(line: bytes = b"") -> None:
        replies.write(line + b"\n")
        replies.flush()

    limits.progress_listeners.append(send)
    while line := sys.stdin.buffer.readline():
        name, size = json.loads(line)
        send(outcome_of(sys.stdin.buffer.read(size), name).model_dump_json().encode())


def _end_with_parent(parent: psutil.Process) -> None:
    """A parent that was killed can no longer hold this process to its limits."""
    while parent.is_running():
        time.sleep(1)
    os._exit(1)
