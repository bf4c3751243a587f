"""Build a value for a JSON schema out of facts."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ._facts import LABEL_FIELDS, Fact, summary
from ._scalars import Schema, bounded, choice, date_in, has_format, is_negative, number_in, placeholder, sized

# Strict modes move the limits that a provider cannot enforce into the description.
_DESCRIBED_LIMIT = re.compile(r"\b((?:min|max)(?:Length|Items|imum)|exclusiveM..imum)(?:=|: )(-?\d+(?:\.\d+)?)")
_BRANCHING = ("anyOf", "oneOf")
_KINDS = {"string": (str,), "boolean": (bool,), "integer": (int,), "number": (int, float)}


@dataclass(frozen=True)
class Filler:
    root: Schema
    inside: tuple[str, ...] = ()
    """The definitions being filled, so that a recursive type ends."""

    def fill(self, schema: Schema, facts: Sequence[Fact], name: str = "", optional: bool = False) -> Any:
        schema = self._spelled_out(schema)
        if "$ref" in schema:
            if optional and schema["$ref"] in self.inside:
                return None
            return replace(self, inside=(*self.inside, schema["$ref"])).fill(
                self.resolve(schema), facts, name, optional
            )
        if branches := _branches(schema):
            real = [branch for branch in branches if branch.get("type") != "null"] or branches
            real.sort(key=lambda branch: branch.get("$ref") in self.inside)
            return self.fill(_with_limits(schema, real[0]), facts, name, optional or len(real) < len(branches))
        schema = _with_limits(schema, schema)
        if schema.get("type") == "null" or (optional and name != "source_ids" and not _any_found(facts)):
            return None
        if schema.get("type") == "object":
            return self._object(schema, facts)
        if schema.get("type") == "array":
            return self._array(schema, facts, name)
        return _scalar(schema, facts, name, optional)

    def _spelled_out(self, schema: object) -> Schema:
        """A hand-written schema as Pydantic would give it: with a type, and with the parts of `allOf` joined."""
        if not isinstance(schema, dict):
            return {}
        if len(parts := schema.get("allOf", ())) > 1 or (parts and "properties" in schema):
            parts = [*map(self.resolve, parts), schema]
            fields = {name: field for part in parts for name, field in part.get("properties", {}).items()}
            schema = {key: value for part in parts for key, value in part.items() if key != "allOf"}
            schema |= {"properties": fields} if fields else {}
        if "properties" in schema:
            return {"type": "object"} | {key: value for key, value in schema.items() if key not in _BRANCHING}
        return {"type": "array"} | schema if "items" in schema else schema

    def resolve(self, schema: Schema) -> Schema:
        schema = self._spelled_out(schema)
        if "$ref" not in schema:
            return schema
        target = self.root
        for step in schema["$ref"].split("/")[1:]:
            target = target[step]
        return self.resolve(target)

    def fields(self, schema: Schema) -> dict[str, Any]:
        return dict(self.resolve(schema).get("properties", {}))

    def _object(self, schema: Schema, facts: Sequence[Fact]) -> dict[str, Any]:
        return {
            name: self.fill(field, facts, name) for name, field in self.fields(schema).items() if field is not False
        }

    def _array(self, schema: Schema, facts: Sequence[Fact], name: str) -> list[Any]:
        if name == "source_ids":
            return [fact.input_id for fact in facts if fact.input_id is not None][: schema.get("maxItems")]
        if "prefixItems" in schema:
            return [self.fill(item, facts, name) for item in schema["prefixItems"]]
        item = self._spelled_out(schema.get("items"))
        if item.get("$ref") in self.inside:
            return []
        groups = self._groups(item, facts, name, schema.get("maxItems"))
        groups += [list(facts)] * (schema.get("minItems", 0) - len(groups))
        return [self.fill(item, group, name.removesuffix("s")) for group in groups]

    def _groups(self, item: Schema, facts: Sequence[Fact], name: str, most: int | None) -> list[list[Fact]]:
        """The facts behind each entry of a list."""
        fields = self.fields(item)
        if "source_ids" in fields:
            rows = len(facts) if most is None else min(most, len(facts))
            return [list(facts[row::rows]) for row in range(rows)]
        if "quote" in fields or name in ("quotes", "block_ids"):
            return [[replace(fact, passages=[passage])] for fact in facts for passage in fact.passages][:most]
        return [[fact] for fact in facts if fact.found or (fields and fact.input_id)][:most]


def _branches(schema: Schema) -> list[Schema]:
    if isinstance(schema.get("type"), list):
        return [{**schema, "type": kind} for kind in schema["type"]]
    return list(schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf") or ())


def _with_limits(described: Schema, schema: Schema) -> Schema:
    limits = _DESCRIBED_LIMIT.findall(described.get("description") or "")
    return {key: float(value) if "." in value else int(value) for key, value in limits} | schema


def _any_found(facts: Sequence[Fact]) -> bool:
    return any(fact.found for fact in facts)


def _scalar(schema: Schema, facts: Sequence[Fact], name: str, optional: bool) -> Any:
    kind, found = schema.get("type", "string"), _any_found(facts)
    if "const" in schema:
        return schema["const"]
    if name in ("quote", "block_id") and kind == "string":
        return _cited(schema, facts, name) or (None if optional else sized("", schema))
    if name == "round" and kind == "integer":
        return schema.get("default", 0)
    carried = facts[0].fields.get(name) if len(facts) == 1 else None
    if type(carried) not in _KINDS[kind]:
        carried = None
    if "enum" in schema:
        return carried if carried in schema["enum"] else choice(schema["enum"], summary(facts), found)
    if kind == "boolean":
        return found != is_negative(name) if carried is None else carried
    if kind != "string":
        number = number_in(summary(facts)) if carried is None else carried
        return None if number is None and optional else bounded(number or 0, schema)
    if has_format(schema):
        return date_in(carried or summary(facts), schema) or (None if optional else placeholder(schema))
    return sized(carried or _label(facts, name) or summary(facts), schema)


def _cited(schema: Schema, facts: Sequence[Fact], name: str) -> str | None:
    passage = next((passage for fact in facts for passage in fact.passages), None)
    return passage and (sized(passage.quote, schema) if name == "quote" else passage.block_id)


def _label(facts: Sequence[Fact], name: str) -> str | None:
    """A merged row is named after its input."""
    if len(facts) != 1 or name not in LABEL_FIELDS:
        return None
    return (name == "question" and facts[0].question) or facts[0].input_id
