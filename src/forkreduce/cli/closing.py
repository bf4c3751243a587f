"""The end of `forkreduce run`: the outputs, and the lines that say how the review went."""

from __future__ import annotations

from collections import Counter

from .. import CorpusResult, Failure, ForkReduceError
from ..report import OutputFolder, Overview
from .job import in_option_terms
from .terminal import complain, point_out_amendments, say

_NOTICES_SHOWN = 8
_ADVICE = {
    "truncated": "--max-tokens allows longer replies. Raising it asks only the unfinished questions again.",
    "budget_exceeded": "--max-cost was reached. Run the command again to go on: what is paid for is kept.",
}
_PLAIN_CAUSES = {"cancelled": "It was interrupted.", "budget_exceeded": "The spending limit was reached."}


def publish(result: CorpusResult, folder: OutputFolder) -> None:
    """Write the outputs, and say how the review went. The last line is the page's path."""
    with in_option_terms():
        _refuse_if_nothing_was_read(result)
    overview = Overview.of(result)
    page = folder.write(overview)
    if folder.earlier:
        complain(f"The earlier review has results that this one lacks, so it was moved to {folder.earlier}.")
    unsent = _left_unsent(result)
    _show_problems(overview.problems, _wordings(result, unsent))
    if unsent:
        _show_stop(result, unsent)
    if result.passed_over:
        complain(overview.passed_over)
    point_out_amendments(overview.amendments)
    codes = {issue.code for issue in result.issues}
    for code, advice in _ADVICE.items():
        if code in codes:
            complain(advice)
    say(overview.verdict, "green" if result.complete else "yellow")
    say(overview.bill)
    say(str(page.resolve()), "bold")


def _refuse_if_nothing_was_read(result: CorpusResult) -> None:
    """An earlier review is worth more than a page that lists only unreadable files."""
    if any(document.result for document in result.documents.values()):
        return
    if any(failure.code == "cancelled" for failure in result.failures.values()):
        raise KeyboardInterrupt
    failure = next(iter(result.failures.values()))
    raise ForkReduceError(failure.message, code=failure.code, reason=failure.detail.get("reason", ""))


def _left_unsent(result: CorpusResult) -> list[Failure]:
    """The failures of what was never asked because the run stopped. They share one code."""
    failures = [*result.failures.values(), *(failure for run in result.runs for failure in run.failures)]
    unsent = [failure for failure in failures if failure.attempts == 0 and not _stops_one_document(failure)]
    if not unsent:
        return []
    [(code, _)] = Counter(failure.code for failure in unsent).most_common(1)
    return [failure for failure in unsent if failure.code == code]


def _stops_one_document(failure: Failure) -> bool:
    """A text that is too long, or always refused, is not sent either, but the other documents go on."""
    return not failure.detail.get("stops_run", failure.code != "context_overflow")


def _wordings(result: CorpusResult, unsent: list[Failure]) -> tuple[str, ...]:
    """How a problem's line ends if the stop is its cause."""
    causes = {(failure.code, failure.message) for failure in unsent}
    issues = [issue for issue in result.issues if (issue.code, issue.message) in causes]
    return tuple({text for issue in issues for text in (issue.message, issue.reason) if text})


def _show_problems(problems: list[str], told_by_stop: tuple[str, ...]) -> None:
    others = [problem for problem in problems if not problem.endswith(told_by_stop)]
    for problem in others[:_NOTICES_SHOWN]:
        complain(problem)
    if len(others) > _NOTICES_SHOWN:
        more = len(problems) - _NOTICES_SHOWN
        complain(f"The page lists {more:,} more {'problem' if more == 1 else 'problems'}.")


def _show_stop(result: CorpusResult, unsent: list[Failure]) -> None:
    cause = unsent[0]
    unfinished = {issue.document for issue in result.issues if issue.code == cause.code}
    extent = ""
    if len(result.documents) > 1:
        extent = f", with {len(unfinished):,} of {len(result.documents):,} documents unfinished"
    complain(f"The run stopped early{extent}. {_PLAIN_CAUSES.get(cause.code, cause.message)}", "bold red")
