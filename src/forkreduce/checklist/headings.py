"""Telling a checklist's heading rows from its questions. A row that could be either is a question."""

from __future__ import annotations

import re
from collections.abc import Mapping

_ASKING = re.compile(
    r"[?？]|[.。]$|^(?:\w{1,4}[.)] )?"
    r"(?:what|which|who|whom|whose|when|where|why|how|is|are|does|do|can|may|must|has|have|will|please"
    r"|list|state|describe|give|name|identify|summari[sz]e|explain|confirm|check|find|extract|provide|quote) ",
    re.IGNORECASE,
)
_LABELLED = re.compile(r"(?:(?i:section|part|chapter) (?:\d+|[A-Z]|[IVX]+)\b\W*|(?:[A-Z]|[IVX]+)[.)] )")
_ID = re.compile(r"[a-z.-]+|\S*[\d_]\S*|[A-Z]{1,2}\.?")
_LONGEST_HEADING = 100


def is_asking(text: str) -> bool:
    """Whether the text is a question or an instruction, and not a title."""
    return bool(_ASKING.search(text))


def heading_in(fields: Mapping[str, str], following: Mapping[str, str], *, is_set_apart: bool) -> str:
    """The heading that a row is, or nothing.

    Args:
        fields: The row's filled cells, by the names of their columns.
        following: Those of the next row.
        is_set_apart: It is bold, or merged across columns, and the questions are not.
    """
    if set(fields) == {"section"}:
        return "" if fields["section"].endswith(("?", "？")) else fields["section"]
    if set(fields) - {"id", "question"}:
        return ""
    label, text = fields.get("id", ""), fields.get("question", "")
    if not text:
        is_heading = not is_asking(label) and (is_set_apart or not _ID.fullmatch(label))
        return label if is_heading else ""
    if is_asking(text) or len(text) > _LONGEST_HEADING:
        return ""
    if label:
        is_parent = re.match(re.escape(label.rstrip(".")) + r"(?:[.-]|(?<=[A-Z]))\d", following.get("id", ""))
        is_letter = re.fullmatch(r"(?:[A-Z]|[IVX]+)\.?", label) and following.get("id", "")[:1].isdigit()
        return f"{label} {text}" if is_set_apart and (is_parent or is_letter) else ""
    if is_set_apart:
        return text if following else ""
    stands_over_a_question = "id" in following and is_asking(following.get("question", ""))
    return text if stands_over_a_question and _LABELLED.match(text) else ""
