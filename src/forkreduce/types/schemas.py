"""Output types as the model sees them."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from functools import lru_cache
from types import GenericAlias
from typing import Annotated, Any

from pydantic import BaseModel, PydanticUserError, SkipValidation, create_model
from pydantic_ai.tools import GenerateToolJsonSchema, ToolDefinition

from .errors import ArgumentError
from .schema_outputs import SchemaType, schema_pack


@dataclass(frozen=True)
class OutputSchema:
    """An output type's name, description and JSON schema, from which its tool is made."""

    name: str
    description: str
    json_schema: dict[str, Any]
    text: str
    """The schema as a tail shows it."""

    @staticmethod
    def of(output: object) -> OutputSchema:
        if isinstance(output, SchemaType):
            return _described(output.__name__, output.model_json_schema())
        if not (isinstance(output, type) and issubclass(output, BaseModel)):
            message = f"An output must be a BaseModel subclass or a JSON schema, not {output!r}."
            raise ArgumentError(message, code="bad_outputs")
        try:
            return _schema_of(output)
        except PydanticUserError as error:
            raise ArgumentError(f"{output.__name__} has no JSON schema: {error.message}", code="bad_outputs") from None

    def tool(self) -> ToolDefinition:
        if self.json_schema.get("type") != "object":
            raise ArgumentError(f"{self.name} must be an object with fields to be a tool.", code="bad_outputs")
        return ToolDefinition(
            name=self.name, description=self.description, parameters_json_schema=self.json_schema, kind="output"
        )


@lru_cache(maxsize=256)
def _schema_of(output: type[BaseModel]) -> OutputSchema:
    schema = output.model_json_schema(schema_generator=GenerateToolJsonSchema)
    if "$ref" in schema:  # A recursive type: providers want an object at the top.
        schema = {**schema["$defs"][schema["$ref"].rpartition("/")[2]], "$defs": schema["$defs"]}
    return _described(output.__name__, schema)


def _described(class_name: str, schema: dict[str, Any]) -> OutputSchema:
    text = json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
    name = re.sub(r"[^A-Za-z0-9_-]", "_", class_name)[:64]
    description = schema.pop("description", "") or f"Give the reply as {name}."
    return OutputSchema(name, description, schema, text)


def pack_of(output: type) -> type[BaseModel]:
    """The reply to several questions at once. Its entries are validated one by one, so a bad one spoils no other."""
    return schema_pack(output) if isinstance(output, SchemaType) else _model_pack(output)


@lru_cache(maxsize=256)
def _model_pack(output: type[BaseModel]) -> type[BaseModel]:
    entry = create_model(f"{output.__name__}Entry", id=str, output=output)
    answers: Any = GenericAlias(list, (Annotated[entry, SkipValidation],))
    doc = "The answers to several questions, one entry for each id."
    return create_model(f"{output.__name__}Pack", __doc__=doc, answers=answers)
