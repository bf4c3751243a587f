"""Reading a checklist from text, CSV, XLSX or JSON."""

from __future__ import annotations

import json
import re
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

from ..files.limits import MB, check_size
from ..files.text import decode_text
from ..types.errors import ArgumentError, ForkReduceError, needs_extra
from ..types.text import clean_text, some_of
from .conditions import conditions_of
from .questions import MAX_QUESTIONS, Kind, Question, with_ids
from .sheets import Entry, column_named, entries_in_csv, is_table, word

MAX_BYTES = 10 * MB

_KINDS: dict[Kind, tuple[str, ...]] = {
    "text": ("", "text", "freetext", "string", "str"),
    "yes/no": ("yesno", "yesorno", "yn", "boolean", "bool", "truefalse"),
    "number": ("number", "numeric", "integer", "int", "float", "amount"),
    "date": ("date",),
    "choice": ("choice", "choices", "singlechoice", "oneof", "enum"),
    "list": ("list",),
}
_NO_CONDITION = ("-", "–", "—", "n/a", "none", "always")
_COMMENT = re.compile(r"#+(?:\s(?!.*\?$)|$)|[\W_]*$")
_BULLET = re.compile(r"(?:[-*•]|\d+[.)])\s+")
_LINE = re.compile(rf"(?:{_BULLET.pattern})?(?:\[[ xX]\]\s+)?(?:\[(?P<id>[^][]+)\]\s+)?(?P<question>.*)")
_TYPE_AT_END = re.compile(r"\[([^][]+)\]$")


def read_checklist(path: Path) -> list[Question]:
    """Raises `ForkReduceError`, naming the file, the place and the cause."""
    try:
        entries = _entries(path)
        questions = _questions(entries)
    except OSError as error:
        raise ForkReduceError(f"Cannot read the checklist {path}: {error.strerror}.", code="bad_checklist") from error
    except ForkReduceError as error:
        raise ForkReduceError(f"Cannot read the checklist {path}: {error}", code="bad_checklist") from error
    if ignored := dict.fromkeys(name for entry in entries for name in entry.ignored):
        names = some_of([f"{_tidy(name)!r:.60}" for name in ignored], most=20)
        read = "question, id, type, choices, section, guidance and only_if"
        warnings.warn(f"Ignored in the checklist {path.name}: {names}. Its columns can be {read}.", stacklevel=3)
    return questions


def _entries(path: Path) -> list[Entry]:
    check_size(path.stat().st_size, MAX_BYTES, "It")
    suffix, data = path.suffix.lower(), path.read_bytes()
    if suffix in (".xlsx", ".xlsm"):
        with needs_extra("files", "Reading a workbook"):
            from .workbooks import entries_in_workbook
        return entries_in_workbook(data)
    if suffix not in (".txt", ".md", ".csv", ".tsv", ".json", ""):
        raise ForkReduceError("Save it as .txt, .csv, .xlsx or .json.")
    with needs_extra("files", "Reading a checklist"):
        text = decode_text(data) if data else ""
    if suffix == ".json":
        return list(_entries_in_json(text))
    return entries_in_csv(text) if suffix in (".csv", ".tsv") or is_table(text) else list(_entries_in_lines(text))


def _entries_in_lines(text: str) -> Iterator[Entry]:
    for number, line in _unwrapped(text):
        if _COMMENT.match(line) or column_named(line) == "question" or not (match := _LINE.match(line)):
            continue
        fields = match.groupdict("")
        if (stated := _TYPE_AT_END.search(line)) and _kind_named(stated[1].partition(":")[0]):
            fields |= {"question": fields["question"].removesuffix(stated[0]), "type": stated[1]}
        yield Entry(f"Line {number}", fields)


def _unwrapped(text: str) -> Iterator[tuple[int, str]]:
    """An indented line with no bullet goes on with an unfinished question above it."""
    lines: dict[int, str] = {}
    above = 0
    for number, line in enumerate(text.splitlines(), 1):
        earlier, tidy = lines.get(above, ""), _tidy(line)
        is_open = not (_COMMENT.match(_tidy(earlier)) or earlier.rstrip().endswith(("?", ".", "]", "？", "。")))
        if is_open and tidy and _indent(line) > _indent(earlier) and not _BULLET.match(tidy):
            lines[above] += f" {line}"
        else:
            lines[above := number] = line
    return ((number, _tidy(line)) for number, line in lines.items())


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def parse_json(text: str) -> object:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        near = text[max(0, error.pos - 10) : error.pos + 10]
        raise ForkReduceError(f"It is not valid JSON on line {error.lineno}, near {near!r}: {error.msg}.") from error
    except (ValueError, RecursionError) as error:
        raise ForkReduceError(f"It is not valid JSON: {error}.") from error


def _entries_in_json(text: str) -> Iterator[Entry]:
    items = parse_json(text)
    if isinstance(items, dict):
        items = next((value for key, value in items.items() if word(key) in ("questions", "checklist")), None)
    if not isinstance(items, list):
        raise ForkReduceError('It must be a list of questions, or an object with such a list under "questions".')
    for number, item in enumerate(items, 1):
        place, given = f"Item {number}", item if isinstance(item, dict) else {"question": item}
        fields = {name: value for key, value in given.items() if (name := column_named(key)) and value is not None}
        choices = fields.pop("choices") if isinstance(fields.get("choices"), list) else []
        if any(isinstance(value, dict | list | bool | None) for value in [*fields.values(), *choices]):
            raise ForkReduceError(f"{place} has a question, id, type, choice or other field that is not text.")
        ignored = tuple(key for key in given if not column_named(key))
        yield Entry(place, {name: str(value) for name, value in fields.items()}, tuple(map(str, choices)), ignored)


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same key twice")
    return fields


def _questions(entries: Sequence[Entry]) -> list[Question]:
    if not entries:
        raise ForkReduceError("It holds no questions.")
    if len(entries) > MAX_QUESTIONS:
        raise ForkReduceError(f"It has {len(entries):,} questions, and the limit is {MAX_QUESTIONS:,}.")
    questions, taken = [], set()
    for entry in entries:
        question = _question(entry)
        if question.id and question.id in taken:
            raise ForkReduceError(f"{entry.place} uses the id {question.id!r} a second time.")
        taken.add(question.id)
        questions.append(question)
    conditions_of(list(with_ids(questions)), [entry.place for entry in entries])
    return questions


def _question(entry: Entry) -> Question:
    if not (text := _tidy(entry.fields.get("question", ""))):
        raise ForkReduceError(f"{entry.place} has no question. Fill it in, or delete it.")
    stated, _, listed = _tidy(entry.fields.get("type", "")).partition(":")
    options = entry.choices or _split(entry.fields.get("choices") or listed)
    choices = tuple(dict.fromkeys(filter(None, map(_tidy, options))))
    kind = (_kind_named(stated) or cast(Kind, stated)) if stated else None
    name, section, guidance, only_if = (
        _tidy(entry.fields.get(column, "")) for column in ("id", "section", "guidance", "only_if")
    )
    if only_if.casefold() in _NO_CONDITION:
        only_if = ""
    try:
        return Question(text, name or None, kind, choices, section, guidance, only_if)
    except ArgumentError as error:
        raise ForkReduceError(f"{entry.place} {error.reason}") from None


def _kind_named(name: str) -> Kind | None:
    return next((kind for kind, spellings in _KINDS.items() if word(name) in spellings), None)


def _split(choices: str) -> list[str]:
    """Only the strongest separator counts, so a choice may hold the weaker ones."""
    return choices.split(next((mark for mark in ("|", "\n", ";", ",") if mark in choices.strip()), "/"))


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", clean_text(text)).replace("\ufeff", "").replace("\u200b", "").split())
