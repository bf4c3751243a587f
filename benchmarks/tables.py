"""Figures as Markdown tables."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Figure(NamedTuple):
    measure: str
    value: float
    form: str = "{:.2f}x"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(map(str, row))} |")
    print(flush=True)


def print_figures(figures: Iterable[Figure]) -> None:
    print_table(["Measure", "Result"], [(figure.measure, figure.form.format(figure.value)) for figure in figures])
