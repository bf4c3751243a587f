"""What the page calls a question, a value and a place, and which way its text runs."""

from __future__ import annotations

import datetime
import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import takewhile
from urllib.parse import quote

from ..results.amounts import is_number
from ..results.items import Item, Status
from ..results.parts import readable

_SERIAL = re.compile(r"(?:q|question)?[\W\d_]*[a-z]?\W*", re.IGNORECASE)
_RIGHT_TO_LEFT = re.compile(r"[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_LETTER = re.compile(r"[^\W\d_]")
_LONG_OPENING = 30
_LONG_VALUE = 80


def link(document: str, answer: str = "") -> str:
    """The address of a document, or of one of its answers. It holds names, so it outlasts a rerun."""
    address = f"#document={escaped(document)}"
    return f"{address}&answer={escaped(answer)}" if answer else address


@lru_cache(maxsize=1000)
def escaped(name: str) -> str:
    return quote(name, safe="", errors="replace")


@lru_cache(maxsize=1000)
def name_of(question_id: str) -> str:
    """A question's id in words. An id that is only a number, such as `q2`, is no name."""
    return "" if _SERIAL.fullmatch(question_id) else readable(question_id)


def without_opening(questions: Mapping[str, str]) -> dict[str, str]:
    """The questions without a long opening that they all share, which would fill each heading alike."""
    columns = zip(*(question.split(" ") for question in questions.values()), strict=False)
    opening = " ".join(words[0] for words in takewhile(lambda words: len(set(words)) == 1, columns))
    if opening in questions.values() or len(opening) < _LONG_OPENING:
        return dict(questions)
    return {name: "…" + question.removeprefix(opening) for name, question in questions.items()}


def needs_attention(item: Item) -> bool:
    """A reviewer's mark decides, if there is one."""
    return not item.mark.settles if item.mark else item.needs_attention


def value_of(item: Item) -> str:
    """The value under which an answer is counted."""
    if not item.gist or (item.found_nothing and item.status is not Status.UNVERIFIED):
        return item.status
    return item.gist if len(item.gist) <= _LONG_VALUE else "A longer answer"


def rank_of(item: Item) -> str:
    """An amount or a date in its plain form, by which it is sorted. Other answers have none."""
    return str(item.value) if is_number(item.value) or isinstance(item.value, datetime.date) else ""


def direction(text: str) -> str:
    """The direction of most of the letters. A browser goes by the first, which is often a name in another script."""
    if text.isascii() or not _RIGHT_TO_LEFT.search(text):
        return "ltr"
    lines = filter(_LETTER.search, text.splitlines())
    directions = {_line_direction(line) for line in lines}
    return directions.pop() if len(directions) == 1 else "auto"


def _line_direction(line: str) -> str:
    letters = "".join(_LETTER.findall(line))
    return "rtl" if 2 * len(_RIGHT_TO_LEFT.findall(letters)) > len(letters) else "ltr"
