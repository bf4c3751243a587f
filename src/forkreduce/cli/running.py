"""`forkreduce run`."""

from __future__ import annotations

import asyncio
import signal
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .. import Corpus, CorpusResult, ForkReduceError, Plan, Session
from ..core.corpus_results import runs_of
from ..core.estimate import cost_text
from ..core.stream import Stream
from ..report.overview import Overview
from ..report.reviews import counted
from . import outputs
from .inputs import files_to_read
from .job import Job, in_option_terms
from .models import model_for
from .recipe import flag_stray_choices
from .terminal import complain, say

Result = CorpusResult[Any, Any, Any]

_NOTICES_SHOWN = 8
_ADVICE = {
    "scanned_pages": "--partial reads the other pages of a file that has some scanned ones.",
    "truncated": "--max-tokens allows longer replies. Changing it asks every question again.",
    "budget_exceeded": "--max-cost was reached. Run the command again to go on: what is paid for is kept.",
}


def run_job(job: Job, out: Path, store: str | None) -> tuple[bool, bool]:
    """Whether the review is complete, and whether it was interrupted."""
    recipe, files = job.recipe(), files_to_read(job.paths, job.questions, out)
    model = model_for(job.model, job.base_url)
    job.corpus(model, files)  # Bad options are refused before a folder is made.
    outputs.claim(out)
    corpus = job.corpus(model, files, store or str(out / outputs.STORE))
    job.warn_if_offline()
    result, was_interrupted = asyncio.run(_run(corpus, recipe))
    publish(result, out)
    return result.complete, was_interrupted


def publish(result: Result, out: Path) -> None:
    """Write the outputs, and say how the review went. The last line is the page's path."""
    with in_option_terms():
        _refuse_if_nothing_was_read(result)
    for document in result.documents.values():
        if document.result:
            flag_stray_choices(document.result)
    overview = Overview.of(result)
    page = outputs.write(result, overview, out)
    _summarise(result, overview)
    say(str(page.resolve()), "bold")


async def _run(corpus: Corpus, recipe: Callable[[Session], Plan[Any, Any]]) -> tuple[Result, bool]:
    stream: Stream[Any] = corpus.stream(recipe, progress=True)
    with stopping(stream.stop) as signals:
        results = [event.result async for event in stream if event.kind == "corpus_finished"]
    return results[0], bool(signals)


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


def _refuse_if_nothing_was_read(result: Result) -> None:
    """An earlier review is worth more than a page that lists only unreadable files."""
    if not any(document.result for document in result.documents.values()):
        failure = next(iter(result.failures.values()))
        if failure.code == "cancelled":
            raise KeyboardInterrupt
        raise ForkReduceError(failure.message, code=failure.code)


def _summarise(result: Result, overview: Overview) -> None:
    usage = result.usage
    notices = [
        f"{review.name}: {n.title}. {n.technical or n.text}" for _, review in overview.flagged for n in review.notices
    ]
    for notice in notices[:_NOTICES_SHOWN]:
        complain(notice)
    if more := notices[_NOTICES_SHOWN:]:
        complain(f"The page lists {counted(len(more), 'more problem')}.")
    for advice in _advice(result):
        complain(advice)
    statuses = Counter(item.status.after_count for item in overview.answers)
    tally = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
    verdict, colour = ("Complete", "green") if result.complete else ("Incomplete", "yellow")
    say(f"{verdict}. {counted(len(overview.reviews), 'document')}: {tally}.", colour)
    cost = cost_text(usage.cost)
    say(f"{counted(usage.requests, 'request')} to {result.model_name}, {usage.replayed:,} replayed, {cost}.")


def _advice(result: Result) -> list[str]:
    codes = {failure.code for failure in result.failures.values()}
    codes |= {failure.code for run in runs_of(result.documents.values(), result.merge) for failure in run.failures}
    return [advice for code, advice in _ADVICE.items() if code in codes]
