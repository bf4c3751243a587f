"""The page and the tables as files."""

from __future__ import annotations

from pathlib import Path

from .overview import Overview
from .page import render
from .tables import write_csv, write_xlsx


def write_files(overview: Overview, folder: Path) -> Path:
    """Returns the page's path."""
    folder.mkdir(parents=True, exist_ok=True)
    page = folder / "report.html"
    page.write_bytes(render(overview).encode())
    write_csv(overview, folder / "answers.csv")
    write_xlsx(overview, folder / "answers.xlsx")
    return page
