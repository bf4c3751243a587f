"""Dollars and seconds side by side, as an SVG bar chart."""

from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

_WIDTH, _TOP, _ROW, _LONGEST_BAR = 920, 72, 28, 160
_LABELS_END, _DOLLARS, _SECONDS, _CHECKS = 350, 360, 590, 800


class Bar(NamedTuple):
    label: str
    ours: bool
    dollars: float
    seconds: float
    checks: str


def chart(title: str, bars: Sequence[Bar]) -> str:
    height = _TOP + _ROW * len(bars)
    headings = {_DOLLARS: "Cost", _SECONDS: "Wall time", _CHECKS: "Checks"}
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" width="{_WIDTH}" role="img" '
        'font-family="system-ui, sans-serif" font-size="13" fill="#1f2328">',
        f"<title>{escape(title)}</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        _text(12, 24, title, 'font-size="15" font-weight="600"'),
        *(_text(x, _TOP - 20, heading, 'fill="#59636e"') for x, heading in headings.items()),
        *(line for place, bar in enumerate(bars) for line in _row(bar, _TOP + _ROW * place + 5, bars)),
        "</svg>\n",
    ]
    return "\n".join(lines)


def _row(bar: Bar, y: int, bars: Sequence[Bar]) -> Iterator[str]:
    yield _text(_LABELS_END, y, bar.label, f'text-anchor="end" font-weight="{600 if bar.ours else 400}"')
    for x, share, figure in [
        (_DOLLARS, bar.dollars / max(other.dollars for other in bars), f"${bar.dollars:.2f}"),
        (_SECONDS, bar.seconds / max(other.seconds for other in bars), f"{bar.seconds:.0f} s"),
    ]:
        width = round(share * _LONGEST_BAR)
        yield f'<rect x="{x}" y="{y - 13}" width="{width}" height="17" fill="{"#0969da" if bar.ours else "#9198a1"}"/>'
        yield _text(x + width + 6, y, figure)
    yield _text(_CHECKS, y, bar.checks)


def _text(x: int, y: int, text: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(text)}</text>'
