"""`SavedReview`: the review in an output folder, open for marking."""

from __future__ import annotations

import datetime
import getpass
import os
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import get_args

from ..results.corrections import fitted, form_of, located
from ..results.items import Item
from ..results.marking import answer_hash
from ..results.marks import Decision, Mark, Value, append_mark
from ..results.records import Record, answer_records
from ..results.reviews import Review
from ..results.saving import load_any
from ..types.errors import ArgumentError, ForkReduceError, needs_extra
from ..types.schema_outputs import Output
from ..types.text import clean_text
from .folder import OutputFolder, stamp_of
from .overview import Overview

_MOST_CHARACTERS = 10_000
_MOST_PASSAGES = 50


class SavedReview:
    """The review in an output folder, with its marks. It follows reruns, and the marks that others add.

    Args:
        path: The output folder.
        outputs: The types that its `run.json` holds. For the command's folder they are `Checklist.outputs`.
        name: Who makes the marks. The default is the login name.
    """

    marks: list[Mark]
    """Every mark that `overview` last read, the oldest first."""
    _overview: Overview

    def __init__(self, path: str | os.PathLike[str], *, outputs: Sequence[Output], name: str | None = None) -> None:
        self.folder = OutputFolder(path)
        self.name = clean_text(_login_name() if name is None else name).strip()
        _require(self.name, "A reviewer's name is needed, and cannot be blank.")
        self._outputs = outputs
        self._run_file = self.folder.path / "run.json"
        self._load()
        self.overview()

    @property
    def stamp(self) -> str:
        """Changes with each run."""
        return self._run[0]

    def overview(self) -> Overview:
        """The latest run, with all the marks saved so far."""
        # While a run replaces the file, there can be none for a moment.
        if stamp_of(self._run_file) not in (self.stamp, ""):
            self._load()
        marks = self.folder.marks()
        if marks[: len(self.marks)] != self.marks:  # The file was replaced.
            self._overview = self._overview.with_marks(marks)
        elif len(marks) > len(self.marks):
            self._overview = self._overview.with_more_marks(marks[len(self.marks) :])
        self.marks = marks
        return self._overview

    def records(self) -> list[Record]:
        """The rows of `answers.csv` as dicts, with the marks."""
        overview = self.overview()
        return list(answer_records(overview.reviews, overview.model_name))

    def find(self, document: str, id: str) -> tuple[Review, Item]:
        """A document's review, and its answer with this id."""
        for review in self.overview().reviews:
            for item in review.answers if review.name == document else ():
                if item.id == id:
                    return review, item
        raise ArgumentError(f"The review has no answer {id!r:.80} for {document!r:.200}.", code="bad_mark")

    def mark(
        self,
        document: str,
        id: str,
        decision: Decision,
        *,
        answer: Value = None,
        note: str = "",
        cite: Sequence[str | tuple[str, str]] = (),
    ) -> Mark:
        """Save a mark. It is on the disk when this returns, and `write` brings it to the page and the tables.

        Args:
            document: The document's name.
            id: The question's id.
            decision: `"accepted"`, `"corrected"` or `"flagged"`, or `"cleared"` to take the mark back.
            answer: A correction's answer, of the question's type. None says that the document gives none.
            note: Anything that the reviewer wants to add. It is never sent to a model.
            cite: For a correction: passages of the document, each as text, or as a block's id and text.
        """
        review, item = self.find(document, id)
        return self.mark_item(review, item, decision, answer, note, cite)

    def mark_item(
        self,
        review: Review,
        item: Item,
        decision: Decision,
        answer: Value,
        note: str,
        cite: Sequence[str | tuple[str, str]],
    ) -> Mark:
        """`mark`, for an answer that `find` gave. The mark is on that answer, even if a rerun has replaced it."""
        _require(decision in get_args(Decision), f"A decision is one of: {', '.join(get_args(Decision))}.")
        _require(decision == "corrected" or (answer is None and not cite), "Only a correction has an answer or cites.")
        _require(isinstance(note, str) and not isinstance(cite, str), "note must be text, and cite a list.")
        _require(len(cite) <= _MOST_PASSAGES, f"A correction can cite {_MOST_PASSAGES} passages at most.")
        longest = max(len(note), len(str(answer)))
        _require(longest <= _MOST_CHARACTERS, f"An answer or a note can have {_MOST_CHARACTERS:,} characters at most.")
        form = form_of(item)
        namesakes = [each.id for each in review.answers if (each.title, each.section) == (item.title, item.section)]
        mark = Mark(
            document=review.name,
            id=item.id,
            question=item.title,
            decision=decision,
            answer=fitted(answer, form),
            note=clean_text(note).strip(),
            passages=tuple(dict.fromkeys(located(passage, review.documents) for passage in cite)),
            name=self.name,
            time=datetime.datetime.now().astimezone().replace(microsecond=0),
            type=form.type,
            section=item.section,
            occurrence=namesakes.index(item.id),
            model_answer=clean_text(item.gist),
            answer_hash=answer_hash(item.result),
            document_hash=review.text_hash,
        )
        append_mark(self.folder.marks_file, mark)
        return mark

    def write(self) -> None:
        """Bring the page and the tables up to date with the marks. A file that someone has edited is left alone."""
        # It only reads this object, so that the server can go on marking while this runs in another thread.
        stamp, result = self._run
        if stamp != (latest := stamp_of(self._run_file)):
            stamp, result = latest, load_any(self._run_file, self._outputs)
        self.folder.update(Overview.of(result), stamp)

    def serve(self, *, port: int = 0) -> AbstractAsyncContextManager[str]:
        """Serve the page on this computer alone, for an `async with` block. It gives the page's secret address."""
        with needs_extra("cli", "SavedReview.serve"):
            from .server import serving
        return serving(self, port)

    def _load(self) -> None:
        if not (stamp := stamp_of(self._run_file)):
            raise ForkReduceError(f"{self.folder.path} holds no review: it has no run.json.", code="bad_path")
        self._overview = Overview.of(load_any(self._run_file, self._outputs))
        self._run = stamp, self._overview.result
        self.marks = []


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return ""


def _require(holds: object, message: str) -> None:
    if not holds:
        raise ArgumentError(message, code="bad_mark")
