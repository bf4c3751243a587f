"""A review page and tables for any result, whatever its output types."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from ..core.corpus_results import CorpusResult
from ..core.errors import needs_extra
from ..core.results import RunResult
from .overview import Overview

with needs_extra("report", "forkreduce.report"):
    from .page import render
    from .writing import write_files

__all__ = ["to_html", "write_report"]


def to_html(result: RunResult[Any, Any] | CorpusResult[Any, Any, Any]) -> str:
    """The review page. It holds the documents' whole text, and makes no network request."""
    return render(Overview.of(result))


def write_report(result: RunResult[Any, Any] | CorpusResult[Any, Any, Any], folder: str | os.PathLike[str]) -> Path:
    """Write `report.html`, `answers.csv` and `answers.xlsx`, in place of any there. Returns the page's path."""
    return write_files(Overview.of(result), Path(folder).expanduser())
