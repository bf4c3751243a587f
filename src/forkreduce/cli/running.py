"""`forkreduce run`."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .. import Corpus, CorpusResult, ForkReduceError, Recipe
from ..report import OutputFolder, Overview
from .job import Job, in_option_terms
from .models import model_for
from .terminal import complain, say

_NOTICES_SHOWN = 8
_ADVICE = {
    "scanned_pages": "--partial reads the other pages of a file that has some scanned ones.",
    "truncated": "--max-tokens allows longer replies. Changing it asks every question again.",
    "budget_exceeded": "--max-cost was reached. Run the command again to go on: what is paid for is kept.",
}


def run_job(job: Job, out: Path, store: str | None) -> tuple[bool, bool]:
    """Whether the review is complete, and whether it was interrupted."""
    checklist, folder = job.checklist(), OutputFolder(out)
    files = checklist.find_documents(job.paths, folder.path)
    model, options = model_for(job.model, job.base_url), job.options()
    with in_option_terms():
        checklist.corpus(model, files, **options)  # Bad options are refused before a folder is made.
        folder.claim()
        options["store"] = store or folder.store
        corpus = checklist.corpus(model, files, partial=job.partial, **options)
    job.warn_if_offline()
    result, was_interrupted = asyncio.run(_run(corpus, checklist.recipe))
    publish(result, folder)
    return result.complete, was_interrupted


def publish(result: CorpusResult, folder: OutputFolder) -> None:
    """Write the outputs, and say how the review went. The last line is the page's path."""
    with in_option_terms():
        _refuse_if_nothing_was_read(result)
    overview = Overview.of(result)
    page = folder.write(overview)
    problems = overview.problems
    for problem in problems[:_NOTICES_SHOWN]:
        complain(problem)
    if more := len(problems[_NOTICES_SHOWN:]):
        complain(f"The page lists {more:,} more {'problem' if more == 1 else 'problems'}.")
    codes = {issue.code for issue in result.issues}
    for code, advice in _ADVICE.items():
        if code in codes:
            complain(advice)
    say(overview.verdict, "green" if result.complete else "yellow")
    say(overview.bill)
    say(str(page.resolve()), "bold")


async def _run(corpus: Corpus, recipe: Recipe) -> tuple[CorpusResult, bool]:
    stream = corpus.stream(recipe, progress=True)
    with stopping(stream.stop) as signals:
        [result] = [event.result async for event in stream if event.kind == "corpus_finished"]
    return result, bool(signals)


@contextmanager
def stopping(stop: Callable[[], None]) -> Iterator[list[int]]:
    """Ctrl-C or SIGTERM ends the run with its result. A second Ctrl-C ends the process."""
    loop, received = asyncio.get_running_loop(), []

    def handle(number: int, _: object) -> None:
        received.append(number)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        loop.call_soon_threadsafe(stop)

    earlier = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _refuse_if_nothing_was_read(result: CorpusResult) -> None:
    """An earlier review is worth more than a page that lists only unreadable files."""
    if not any(document.result for document in result.documents.values()):
        failure = next(iter(result.failures.values()))
        if failure.code == "cancelled":
            raise KeyboardInterrupt
        raise ForkReduceError(failure.message, code=failure.code, reason=failure.detail.get("reason", ""))
