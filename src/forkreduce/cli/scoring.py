"""Printing a score, or a comparison of two runs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from rich.cells import cell_len

from ..scoring import Comparison, Score, compare, score
from .terminal import say

_LONGEST_TEXT = 200


def show_score(reviews: Sequence[Path], labels: Path | None) -> bool:
    """Returns whether there was anything to measure."""
    if len(reviews) == 1:
        result = score(reviews[0], labels=labels)
        _show(reviews[0], result)
        return result.total.count > 0
    comparison = compare(*reviews, labels=labels)
    _show(reviews[0], comparison.first)
    say("")
    _show(reviews[1], comparison.second)
    _show_differences(reviews, comparison)
    return labels is None or comparison.first.total.count + comparison.second.total.count > 0


def _show(review: Path, result: Score) -> None:
    cost = "cost unknown" if result.cost is None else f"${result.cost:,.4f}"
    say(f"{review}: {result.model_name}, {cost}", "bold")
    if result.total.count:
        _show_tallies(result)
        if result.unlabelled:
            say(f"Answers with no mark or label to score against: {result.unlabelled:,}")
    if result.wrong:
        say(f"\nWrong: {len(result.wrong):,}", "bold")
    for wrong in result.wrong:
        say(f"  {wrong.document}, {wrong.id}: {_short(wrong.answer)} [{wrong.status}]")
        say(f"    expected: {_short(wrong.expected)}")
    for reason in dict.fromkeys(each.reason for each in result.apart):
        group = [each for each in result.apart if each.reason == reason]
        say(f"\nNot scored. {reason}: {len(group):,}", "yellow")
        for each in group:
            say("  " + ", ".join(filter(None, (each.place, each.document, each.id))))


def _show_tallies(result: Score) -> None:
    rows = [["Question", "Accuracy", "Right", 'False "not found"', "Wrong but verified", "Items found"]]
    for name, tally in (*result.questions.items(), ("All questions", result.total)):
        accuracy = "-" if tally.accuracy is None else f"{tally.accuracy:.1%}"
        counts = (f"{tally.right:,} of {tally.count:,}", f"{tally.false_not_found:,}", f"{tally.wrong_verified:,}")
        rows.append(
            [_short(name), accuracy, *counts, f"{tally.items_found:,} of {tally.items:,}" if tally.items else ""]
        )
    if not result.total.items:
        rows = [row[:-1] for row in rows]
    first_width, *widths = (max(map(cell_len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        padded = name + " " * (first_width - cell_len(name))
        say("  ".join([padded, *map(str.rjust, cells, widths)]).rstrip())


def _show_differences(reviews: Sequence[Path], comparison: Comparison) -> None:
    say(f"\nThe runs differ on {len(comparison.differences):,} of {comparison.count:,} answers.", "bold")
    for each in comparison.differences:
        say(f"  {each.document}, {each.id}")
        for name, text in ((reviews[0], each.first), (reviews[1], each.second), ("expected", each.expected)):
            if text:
                say(f"    {name}: {_short(text)}")


def _short(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST_TEXT else f"{line[:_LONGEST_TEXT]}…"
