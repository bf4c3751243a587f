"""Telling an amendment from a contract, by its file's name or by its title."""

from __future__ import annotations

import re

from .documents import Document

KINDS = (
    r"amendment|addendum|variation(?! margin)|side[ ]?letter|change[ ]?order|change (?:control )?note"
    r"|(?:amending|supplemental|modification) (?:agreement|deed|letter)|contract modification"
)
"""What a paper that changes a contract is called, as a pattern."""

_IN_NAME = re.compile(rf"\b(?:(?:{KINDS})s?|addenda|amend|amdt|amnd)\b", re.IGNORECASE)
_IN_TITLE = re.compile(rf"\b(?:{KINDS})\b", re.IGNORECASE)
_WHOLE_CONTRACT = re.compile(
    r"\brestate|\b(?:conformed|consolidated)\b|\b(?:incl|including|with|without) (?:all )?(?:amendment|addend)",
    re.IGNORECASE,
)
_OPENING = re.compile(
    rf"(?:this (?:\w+ )?(?:deed of )?(?:{KINDS})\b(?! clause| section)"
    rf"|(?:(?:first|second|third|\w+th|\d+(?:st|nd|rd)) |deed of )?(?:{KINDS})"
    r"(?: no\.? ?\d| number | ?#| \d| to (?!this\b)))",
    re.IGNORECASE,
)
_CLAUSE = re.compile(
    rf"(?:clause|section|article) \w|\d\d?(?:[.)]| (?:{KINDS}))|.*\b(?:shall|must|may not|will|is|are)\b", re.IGNORECASE
)
_CONTRACT = re.compile(r"\b(?:agreement|contract|lease|terms)\b", re.IGNORECASE)
_TITLE_LINES = 4
_TITLE_WORDS = 16


def is_amendment_name(name: str) -> bool:
    """Whether a file's name, or that of the folder around it, calls it an amendment."""
    *folder, file = map(_spaced, name.split("/")[-2:])
    if _WHOLE_CONTRACT.search(file):
        return False
    # A folder such as "Lease and amendments" holds the contract too.
    return bool(_IN_NAME.search(file) or (folder and _IN_NAME.fullmatch(folder[0])))


def is_amendment(document: Document) -> bool:
    """Whether its name or its title calls it an amendment. A clause on amendments does not, nor does a restatement."""
    return is_amendment_name(document.doc_id) or _has_amendment_title(document)


def _has_amendment_title(document: Document) -> bool:
    lines = [line for block in document.blocks[:_TITLE_LINES] for line in block.text.splitlines() if line.strip()]
    follows_title = False
    for line in lines[:_TITLE_LINES]:
        line = " ".join(line[:300].strip("#*_ \t").split())
        if _OPENING.match(line):
            return True
        if _CLAUSE.match(line) or _WHOLE_CONTRACT.search(line):
            return False
        is_title = len(line.split()) <= _TITLE_WORDS and not line.endswith(".")
        # Under a contract's own title, a bare "Amendment" is the heading of a clause.
        if is_title and not follows_title and _IN_TITLE.search(line):
            return True
        follows_title = follows_title or bool(_CONTRACT.search(line))
    return False


def _spaced(name: str) -> str:
    """Its words alone, so that "MSA_FirstAmendment2" ends in the word "Amendment"."""
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-zA-Z])(?=[A-Z][a-z])", " ", name)))
