"""Filling in `round` fields."""

from __future__ import annotations

from typing import TypeVar

from pydantic import BaseModel

from ..core.walk import declares, rewrite

T = TypeVar("T")


def stamped(output: T, round: int) -> T:
    """Only a field that still holds its default is set: any other value is the caller's data."""

    def stamp(_: object, entry: object) -> dict[str, int] | None:
        field = type(entry).model_fields.get("round") if isinstance(entry, BaseModel) else None
        if field is None or field.annotation not in (int, int | None):
            return None
        return {"round": round} if getattr(entry, "round", None) == field.default else None

    kind: type = type(output)
    return rewrite(output, stamp) if round > 0 and declares(kind, "round") else output
