"""RTF files."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...types.errors import ForkReduceError
from ..content import Content
from ..markup import lowered, raised
from .text import COMMENTS, EMBEDDED_OBJECT, HIDDEN_TEXT, TRACKED_CHANGES, converted

_TOKEN = re.compile(r"\\([a-zA-Z]+)(-?\d+)? ?|\\'..|\\.|[{}]|[^\\{}]+", re.DOTALL)
_PAGE_MARGIN = re.compile("(header|footer)[lrf]?")
_CHARACTERS = {"u", "tab", "line", "emdash", "endash", "bullet", "lquote", "rquote", "ldblquote", "rdblquote"}
_NOTES = {"v": HIDDEN_TEXT, "deleted": TRACKED_CHANGES, "revised": TRACKED_CHANGES}
_UNSEEN = {"v", "deleted"}
_SCRIPTS = {"super": raised, "sub": lowered}
# What stands in these is no text on the page, whatever formatting is in force.
_DATA = {"stylesheet", "listtable", "pict", "objdata", "fldinst", "xe", "tc"}


def read_rtf(data: bytes) -> Content:
    notes: set[str] = set()
    shown = "".join(_shown(data.decode("latin-1"), notes))
    content = converted(shown.encode("latin-1"), "rtf")
    content.notes += sorted(notes)
    if "{\\object" in shown:
        content.unread_parts.append(EMBEDDED_OBJECT)
    return content


def _shown(source: str, notes: set[str]) -> Iterator[str]:
    """The same RTF without hidden and deleted text, and with page headers and raised digits as ordinary text."""
    groups: list[set[str]] = [set()]  # the formatting in force in each group that is open
    position = 0
    while groups and (token := _TOKEN.search(source, position)):
        text, word, position = token[0], token[1], token.end()
        active = groups[-1]
        if text == "{":
            groups.append(set(active))
        elif text == "}":
            groups.pop()
            if len(groups) == 1:
                yield text
                return
        elif word == "bin":
            position += max(int(token[2] or 0), 0)
            text = source[token.start() : position]
        elif word and word not in _CHARACTERS:
            _apply(word, token[2], active)
            if word == "annotation":
                notes.add(COMMENTS)
            elif _PAGE_MARGIN.fullmatch(word):
                text = "\\pard "
            # Dropping the text after a control word must not join it to what follows.
            text = text.rstrip(" ") + " "
        elif text != "\\*" and text.strip("\r\n") and not active & _DATA:
            notes.update(_NOTES[name] for name in active & _NOTES.keys())
            text = _written(text, active)
        yield text
    raise ForkReduceError("It is cut off before its end.", code="damaged_file")


def _apply(word: str, number: str | None, active: set[str]) -> None:
    if word == "plain":
        active &= _DATA
    elif word == "nosupersub":
        active -= _SCRIPTS.keys()
    elif number == "0":
        active.discard(word)
    elif word in _NOTES or word in _SCRIPTS or word in _DATA:
        active.add(word)


def _written(text: str, active: set[str]) -> str:
    if active & _UNSEEN:
        return ""
    for name in active & _SCRIPTS.keys():
        if not text.startswith("\\"):
            letters = zip(text, _SCRIPTS[name](text), strict=True)
            return "".join(old if old == new else f"{{\\uc0\\u{ord(new)} }}" for old, new in letters)
    return text
