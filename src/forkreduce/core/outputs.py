"""Base types for the outputs that callers declare."""

from __future__ import annotations

from pydantic import BaseModel, Field

from .walk import entries, fields_of


# Docstrings and descriptions here are sent to the model.
class Traced(BaseModel):
    source_ids: list[str] = Field(default_factory=list, description="Ids of the inputs that this entry draws on.")


class Citation(BaseModel):
    quote: str | None = Field(
        description="One unbroken passage copied exactly from the documents, or null if there is none."
    )
    block_id: str | None = Field(description="Id of the block in which the quote starts, or null.")


class DiscardExplanation(BaseModel):
    item_id: str
    reason: str


class DiscardExplanations(BaseModel):
    """Why inputs were left out of a merge."""

    explanations: list[DiscardExplanation]


class PlainText(BaseModel):
    """A reply taken as it comes, with no tool and no schema."""

    text: str


def cited_ids(value: object) -> list[str]:
    """Every id in a `source_ids` field inside the value, once each, in reading order."""
    cited = (fields_of(entry)["source_ids"] or () for _, entry in entries(value, "source_ids"))
    return list(dict.fromkeys(source_id for ids in cited for source_id in ids))
