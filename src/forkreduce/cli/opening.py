"""`forkreduce open`."""

from __future__ import annotations

import asyncio
import sys
import tempfile
import threading
import webbrowser
from html import escape
from pathlib import Path

from ..checklist import Checklist
from ..report import SavedReview
from .signals import on_signals
from .terminal import say


def open_review(folder: Path, name: str | None, port: int) -> None:
    """Serve the review until Ctrl-C or SIGTERM."""
    review = SavedReview(folder, outputs=Checklist.outputs, name=name)
    with tempfile.TemporaryDirectory(prefix="forkreduce-") as private:
        asyncio.run(_serve(review, port, Path(private)))


async def _serve(review: SavedReview, port: int, private: Path) -> None:
    stop = asyncio.Event()
    with on_signals(stop.set):
        async with review.serve(port=port) as address:
            say(address, "bold")
            say(f"Marks are saved at once in {review.folder.marks_file}, as {review.name}. Ctrl-C stops.")
            if sys.stdout.isatty():
                _open_browser(address, private)
            await stop.wait()


def _open_browser(address: str, private: Path) -> None:
    """The browser is handed a file that leads to the address, since other users can read a command line."""
    page = private / "open.html"
    link = escape(address)
    page.write_text(f'<meta http-equiv="refresh" content="0;url={link}"><a href="{link}">Open the review</a>')
    # Some browsers do not return until they are closed.
    threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
