"""Base types for the outputs that callers declare."""

from __future__ import annotations

from pydantic import BaseModel, ConfigDict, Field
from pydantic.config import JsonDict

from .walk import entries, fields_of


def _without_our_docstring(schema: JsonDict, model: type[BaseModel]) -> None:
    """A class's docstring goes to the model, and into the prefix hash. Those marked with this are for people only."""
    if model.__module__ == __name__:
        schema.pop("description", None)


_FOR_PEOPLE = ConfigDict(json_schema_extra=_without_our_docstring)


class Traced(BaseModel):
    """The base class for a merge, or for the entries of one. `source_ids` names the inputs behind the entry."""

    model_config = _FOR_PEOPLE

    source_ids: list[str] = Field(default_factory=list, description="Ids of the inputs that this entry draws on.")


class Citation(BaseModel):
    """A quote and the id of the block that holds it. Use it as a base class, or as the type of a field."""

    model_config = _FOR_PEOPLE

    quote: str | None = Field(
        description="One unbroken passage copied exactly from the documents, or null if there is none."
    )
    block_id: str | None = Field(description="Id of the block in which the quote starts, or null.")


class DiscardExplanation(BaseModel):
    """The model's reason for leaving one input out of a merge."""

    model_config = _FOR_PEOPLE

    item_id: str
    reason: str


class DiscardExplanations(BaseModel):
    """Why inputs were left out of a merge."""

    explanations: list[DiscardExplanation]


class SupportVerdict(BaseModel):
    """Whether the passages support the answer."""

    supported: bool
    reason: str | None = Field(default=None, description="If not, why, in one sentence.")


class PlainText(BaseModel):
    """A reply taken as it comes, with no tool and no schema."""

    text: str


def cited_ids(value: object) -> list[str]:
    """Every id in a `source_ids` field inside the value, once each, in reading order."""
    cited = (fields_of(entry)["source_ids"] or () for _, entry in entries(value, "source_ids"))
    return list(dict.fromkeys(source_id for ids in cited for source_id in ids))
