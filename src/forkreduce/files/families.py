"""Families: files that are reviewed together, such as a contract and its amendments."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..types.amendments import KINDS, is_amendment_name
from ..types.documents import Document
from ..types.errors import ForkReduceError
from ..types.failures import failure_from
from .entries import Entry, Family, with_unique_names

_PART_OF_A_CONTRACT = re.compile(
    rf"[\W\d_]*(?:(?:{KINDS}|schedule|exhibit|annex|annexe|attachment|original)s?|addenda|appendix|appendices)[\W\d_]*",
    re.IGNORECASE,
)


def family_of(name: str, members: Sequence[Entry]) -> Entry:
    """One row for these files."""
    return Entry(name, Family(tuple(with_unique_names(members))))


def in_natural_order(entries: Iterable[Entry]) -> list[Entry]:
    """By name, with 2 before 10, and "lease.pdf" before "lease (1).pdf"."""

    def key(entry: Entry) -> tuple[list[str | int], str]:
        stem = re.sub(r"\.\w+$", "", entry.name.casefold())
        pieces = re.split(r"([0-9]{1,18})", stem)
        return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], entry.name

    return sorted(entries, key=key)


def by_top_folder(entries: Sequence[Entry], room: str) -> list[Entry]:
    """A row for each top folder and each loose file in the room of this name.

    A lone folder is looked through if it wraps other families, or has the room's own name, as zipping leaves it.
    """
    folders = _top_folders(entries)
    if len(folders) == 1 and all("/" in entry.name for entry in entries):
        [(name, inside)] = folders.items()
        if holds_families(inside) or name.casefold() == room.casefold():
            return by_top_folder(inside, name)
    rows = []
    for entry in entries:
        top, is_inside, _ = entry.name.partition("/")
        if not is_inside:
            rows.append(entry)
        elif top in folders:
            rows.append(family_of(top, in_natural_order(folders.pop(top))))
    return rows


def holds_families(entries: Sequence[Entry]) -> bool:
    """Whether these files make a room. A family has few folders beside its amendments and such as "Schedules"."""
    folders = _top_folders(entries)
    parts = [name for name in folders if _PART_OF_A_CONTRACT.fullmatch(name)]
    has_amendment = any("/" not in entry.name and is_amendment_name(entry.name) for entry in entries)
    return len(folders) > 2 * (len(parts) + has_amendment)


def _top_folders(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    """What each top folder holds, under the paths inside it."""
    folders: dict[str, list[Entry]] = {}
    for entry in entries:
        top, is_inside, rest = entry.name.partition("/")
        if is_inside:
            folders.setdefault(top, []).append(replace(entry, name=rest))
    return folders


def joined(name: str, outcomes: dict[str, Document | BaseException]) -> list[Document]:
    """A family's documents, from what reading each file gave. The first tells of the files that could not be read."""
    documents: dict[str, Document] = {}
    unread, reasons = [], []
    for file, outcome in outcomes.items():
        if isinstance(outcome, Document):
            content = outcome.sha256 or outcome.model_dump_json(exclude={"doc_id"})
            if first := documents.get(content):
                first.notes.append(f"{file} is a duplicate of this file, and was left out.")
            else:
                documents[content] = outcome.model_copy(update={"family": name, "notes": list(outcome.notes)})
        elif isinstance(outcome, Exception):
            reasons.append(failure := failure_from(outcome))
            unread.append(f"{file} could not be read. {failure.detail.get('reason', failure.message)}")
        else:
            raise outcome
    if not documents:
        reason = " ".join(unread) or "It holds no document."
        code = reasons[0].code if reasons else "no_documents"
        raise ForkReduceError(f"Cannot read {name}: {reason}", code=code, reason=reason)
    first, *rest = documents.values()
    return [first.model_copy(update={"unread_parts": first.unread_parts + unread}), *rest]
