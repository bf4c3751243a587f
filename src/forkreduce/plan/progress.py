"""One line that shows how a run is going."""

from __future__ import annotations

import asyncio
import sys
from contextlib import suppress
from typing import Self

from ..types.estimate import cost_text
from ..types.events import Event
from ..types.usage import UsageSummary

_REDRAW_SECONDS = 0.1
_LOG_SECONDS = 10.0


class StatusLine:
    """A line of text that is redrawn in place in a terminal or a notebook, and written now and then to a file."""

    def __init__(self) -> None:
        in_notebook = "ipykernel" in sys.modules
        self._stream = sys.stdout if in_notebook else sys.stderr  # A notebook shows stderr as an error.
        self._in_place = in_notebook or bool(self._stream and self._stream.isatty())
        self._source: object = ""
        self._shown = ""
        self._next_draw: asyncio.TimerHandle | None = None

    def show(self, source: object) -> None:
        """Draw `str(source)` soon."""
        self._source = source
        if not self._shown:
            self._draw()
        elif self._next_draw is None:
            delay = _REDRAW_SECONDS if self._in_place else _LOG_SECONDS
            self._next_draw = asyncio.get_running_loop().call_later(delay, self._draw)

    def close(self) -> None:
        """Draw the last state, and end the line."""
        self._draw()
        if self._in_place:
            self._write("\n")

    def _draw(self) -> None:
        if self._next_draw:
            self._next_draw.cancel()
        self._next_draw = None
        if (line := str(self._source)) != self._shown:
            self._write(f"\r{line:{len(self._shown)}}" if self._in_place else f"{line}\n")
            self._shown = line

    def _write(self, text: str) -> None:
        with suppress(OSError, ValueError):  # A closed pipe must not end a paid run.
            print(text, end="", file=self._stream, flush=True)


class Progress:
    """A listener for a `RunScope` that shows its counts, used in a `with` block.

    On a plan's scope it counts answers. A scope around several plans hears only their calls, so its owner gives
    the `total` and calls `count`.
    """

    def __init__(self, total: int = 0, unit: str = "answers") -> None:
        self._line = StatusLine()
        self._total = total
        self._unit = unit
        self._done = self._failed = 0
        self._usage = UsageSummary()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._line.show(self)
        self._line.close()

    def __call__(self, event: Event) -> None:
        if event.kind == "round_started":
            self._total += len(event.query_ids)
        elif event.kind == "call_finished":
            self._usage.add_result(event.call)
        elif event.kind == "answer_ready":
            self.count(failed=event.answer.failure is not None)
        self._line.show(self)

    def count(self, *, failed: bool) -> None:
        """Note one more answer or document as done."""
        self._done += 1
        self._failed += failed
        self._line.show(self)

    def __str__(self) -> str:
        usage = self._usage
        parts = [
            f"{self._done}/{self._total} {self._unit} done",
            f"{self._failed} {'failed' if self._unit == 'answers' else 'with failures'}",
            f"{usage.replayed} replayed" if usage.replayed else "",
            f"{usage.cache_hit_rate:.0%} cache hits",
            cost_text(usage.cost),
        ]
        return ", ".join(filter(None, parts))
