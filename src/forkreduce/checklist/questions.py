"""A checklist's questions, and the types of their answers."""

from __future__ import annotations

import datetime
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self, get_args

from pydantic import BaseModel, Field, FiniteFloat, model_validator

from ..types.errors import ArgumentError, require_argument
from ..types.listing import require_ids
from ..types.outputs import Citation, Traced
from ..types.query import Query

Kind = Literal["text", "yes/no", "number", "date", "choice", "list"]

MAX_QUESTIONS = 10_000

_DETAIL = "One sentence with the unit, the conditions or the reason. Null if there is nothing to add."


# Docstrings and descriptions of the output types are sent to the model.
class Answer(BaseModel):
    found: bool = Field(description="Whether the documents address the question.")
    citations: list[Citation] = Field(description="The passages that prove the answer. Empty if nothing was found.")
    answer: Any


class TextAnswer(Answer):
    answer: str | None = Field(description="A short answer in plain words. Null if nothing was found.")


class YesNoAnswer(Answer):
    answer: bool | None = Field(description="Null unless the documents say yes or no.")
    detail: str | None = Field(default=None, description=_DETAIL)

    @model_validator(mode="after")
    def _silence_is_not_no(self) -> Self:
        if not self.found and self.answer is False:
            self.answer = None
        return self


class NumberAnswer(Answer):
    answer: FiniteFloat | None = Field(description="Null unless the documents give one number.")
    detail: str | None = Field(default=None, description=_DETAIL)


class DateAnswer(Answer):
    answer: datetime.date | None = Field(description="Null unless the documents fix one calendar day.")
    detail: str | None = Field(default=None, description=_DETAIL)


class ChoiceAnswer(Answer):
    answer: str | None = Field(description="One of the question's choices, spelled as given. Null if none fits.")
    detail: str | None = Field(default=None, description=_DETAIL)


class ListItem(BaseModel):
    text: str = Field(description="The item in one short sentence, with its figures and conditions.")
    quote: str = Field(description="The shortest passage that states it, copied exactly.")
    block_id: str = Field(description="The block that the quote stands in.")


class ListAnswer(BaseModel):
    is_left_out_of_store_keys: ClassVar[bool] = True

    items: list[ListItem]


class Finding(Traced):
    title: str = Field(description="A heading of a few words.")
    text: str


class Summary(BaseModel):
    findings: list[Finding]


ANSWER_TYPES: dict[Kind, type[Answer]] = {
    "text": TextAnswer,
    "yes/no": YesNoAnswer,
    "number": NumberAnswer,
    "date": DateAnswer,
    "choice": ChoiceAnswer,
}
OUTPUTS: tuple[type[BaseModel], ...] = (*ANSWER_TYPES.values(), Summary, ListAnswer)
"""The same for every checklist: they are part of the prefix, on which the cache and the store depend."""


@dataclass(frozen=True)
class Question:
    """One question of a checklist."""

    question: str
    id: str | None = None
    """Its name in the result and the tables. Questions without one are numbered `q1`, `q2` and so on."""
    type: Kind | None = None
    """What kind of answer it takes. The default is `"text"`, or `"choice"` if there are choices."""
    choices: Sequence[str] = ()
    section: str = ""
    """The heading that it stands under in the checklist. It is not sent to the model."""
    guidance: str = ""
    """How to answer it. The model is sent this with the question, and the tables show the question alone."""
    only_if: str = ""
    """Another question's id and an answer, such as `"q3 = yes"`. After any other answer, this one is not asked."""

    def __post_init__(self) -> None:
        require_argument(
            isinstance(self.question, str) and self.question.strip(), "A question must be text, and not blank."
        )
        for name in ("section", "guidance", "only_if"):
            require_argument(isinstance(getattr(self, name), str), f"{name} must be text.")
        object.__setattr__(self, "only_if", self.only_if.strip())
        are_texts = not isinstance(self.choices, str) and all(isinstance(choice, str) for choice in self.choices)
        require_argument(are_texts, "choices must be a list of strings.")
        object.__setattr__(self, "choices", tuple(self.choices))
        object.__setattr__(self, "type", self.type or ("choice" if self.choices else "text"))
        if self.type not in get_args(Kind):
            self._refuse(f"has the type {self.type!r}. Use one of: {', '.join(get_args(Kind))}.")
        if self.type == "choice" and len(self.choices) < 2:
            self._refuse('needs two or more choices, such as "choice: mutual | one-sided".')
        if self.type != "choice" and self.choices:
            self._refuse(f"lists choices, but its type is {self.type}.")

    def _refuse(self, reason: str) -> None:
        error = ArgumentError(f"The question {self.question!r:.80} {reason}")
        error.reason = reason
        raise error

    def query(self) -> Query[Answer | ListAnswer]:
        """The query that asks it."""
        tail = self.question
        if self.choices:
            tail += f"\nChoices: {json.dumps(self.choices, ensure_ascii=False)}"
        meta = {"question": self.question, "choices": list(self.choices), "section": self.section}
        if guidance := " ".join(self.guidance.split()):
            tail += f"\nGuidance: {guidance}"
            meta["guidance"] = guidance
        if self.type == "list":
            return Query(tail, ListAnswer, self.id, meta=meta, sweep="items")
        return Query(tail, ANSWER_TYPES[self.type or "text"], self.id, meta=meta)


def with_ids(questions: Sequence[Question]) -> Iterator[Question]:
    """The questions, each with an id."""
    given = [question.id for question in questions if question.id]
    require_ids(given)
    taken = set(given)
    for number, question in enumerate(questions, 1):
        name = question.id or f"q{number}"
        while not question.id and name in taken:
            name += "b"
        yield replace(question, id=name)
