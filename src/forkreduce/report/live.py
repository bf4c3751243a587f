"""What the served page is sent: itself, the marks that are new to it, and its documents' files."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from markupsafe import escape

from ..files.entries import File
from ..results.items import Item
from ..results.marking import seen_hash
from ..results.reviews import Review
from ..types.documents import Document
from ..types.errors import ForkReduceError
from .originals import originals_of
from .page import render, templates

if TYPE_CHECKING:
    from .saved import SavedReview


class LivePage:
    """A saved review's page. `address_of` gives an original's address from its id and its file's name."""

    def __init__(self, review: SavedReview, address_of: Callable[[str, str], str]) -> None:
        self._review = review
        self._address_of = address_of
        self._rendered = ("", b"")

    def html(self) -> bytes:
        """The page, which is made again only after a mark or a run."""
        overview = self._review.overview()
        if self._rendered[0] != self._version:
            for review, document, file in originals_of(overview):
                review.originals[document.doc_id] = self._address_of(_id_of(review, document), file.name)
            tag = f'<meta name="marks" content="{self._version}" data-name="{escape(self._review.name)}">'
            html = render(overview, served=True).replace("</head>", f"{tag}\n</head>", 1)
            self._rendered = self._version, html.encode()
        return self._rendered[1]

    def changes(self, since: str) -> dict[str, object]:
        """The markup of each answer that was marked after the version `since`."""
        overview = self._review.overview()
        stamp, _, count = since.partition("+")
        seen = int(count) if count.isdecimal() and len(count) < 10 else 0
        names = {(mark.document, mark.id) for mark in self._review.marks[seen:]}
        answers = [
            _markup(review, item)
            for review in (overview.reviews if names else ())
            for item in review.answers
            if item.history and (item.history[-1].document, item.history[-1].id) in names
        ]
        version = f"{stamp}+{len(self._review.marks)}"
        return {"version": version, "is_outdated": stamp != self._review.stamp, "answers": answers}

    def find(self, document: str, id: str, seen: str) -> tuple[Review, Item]:
        """The answer that a page shows. One that a rerun has changed is refused, as nobody has read the new one."""
        review, item = self._review.find(document, id)
        if seen != seen_hash(review, item):
            message = "The review was run again, and this answer has changed. Reload the page."
            raise ForkReduceError(message, code="answer_changed")
        return review, item

    def original(self, id: str) -> tuple[File, Document]:
        for review, document, file in originals_of(self._review.overview()):
            if _id_of(review, document) == id:
                return file, document
        raise ForkReduceError("The review has no such file any more.", code="missing_file")

    @property
    def _version(self) -> str:
        return f"{self._review.stamp}+{len(self._review.marks)}"


def _markup(review: Review, item: Item) -> dict[str, object]:
    macros: Any = templates().get_template("marks.html").module
    return {
        "document": review.name,
        "id": item.id,
        "seen": seen_hash(review, item),
        "needs_attention": item.needs_attention,
        "marks": macros.marks(review, item),
        "badge": macros.mark_badge(review, item),
    }


def _id_of(review: Review, document: Document) -> str:
    return hashlib.sha256(ascii([review.name, document.doc_id]).encode()).hexdigest()[:32]
