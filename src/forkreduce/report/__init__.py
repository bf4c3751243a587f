"""A review page and tables for any result, whatever its output types."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from ..results.corpus import CorpusResult
from ..results.marks import Mark
from ..results.run import RunResult
from ..types.errors import needs_extra
from .overview import Overview

with needs_extra("report", "forkreduce.report"):
    from .folder import OutputFolder, write_files
    from .page import render
    from .saved import SavedReview

__all__ = ["OutputFolder", "Overview", "SavedReview", "to_html", "write_report"]


def to_html(result: RunResult | CorpusResult, *, marks: Iterable[Mark] = ()) -> str:
    """The review page. It holds the documents' whole text, and makes no network request."""
    return render(Overview.of(result, marks=marks))


def write_report(result: RunResult | CorpusResult, folder: str | os.PathLike[str]) -> Path:
    """Write `report.html`, `answers.csv` and `answers.xlsx`, in place of any there. Returns the page's path."""
    output = OutputFolder(folder)
    return write_files(output.as_shown(Overview.of(result)), output.path)
