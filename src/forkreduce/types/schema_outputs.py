"""A JSON schema as an output type. `output_type` converts it where it enters, and its values are plain dicts."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, cast

from pydantic import BaseModel, TypeAdapter
from pydantic_ai import StructuredDict
from pydantic_ai.exceptions import UserError
from pydantic_core import to_json

from .errors import ArgumentError, needs_extra, require_argument
from .json_schema import Node, Shape, nodes, require_bounded, self_contained

JsonSchema = Mapping[str, Any] | type[dict[str, Any]]
"""A JSON schema of an object: a dict, or the type that Pydantic AI's `StructuredDict` makes of one."""

Output = type[BaseModel] | JsonSchema

_MOST_CHARACTERS = 100_000
_LONGEST_NAME = 60  # Providers take 64, and a pack's name adds four.
_CITATION = ("quote", "block_id")
# To a validator `format` is only a remark, and callers parse dates.
_DATE = r"^[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
_FORMATS = {"date": f"{_DATE}$", "date-time": f"{_DATE}[Tt ][0-9]{{2}}:[0-9]{{2}}"}


class SchemaType(type):
    """The class that stands for a schema. It has the methods of a model class that the library calls."""

    schema: Node
    shape: Shape
    identity: str
    """The same for equal schemas, whatever the order of their keys."""
    adapter: TypeAdapter[dict[str, Any]]
    objects: list[set[str]]
    """The field names of each kind of object that a value can hold."""

    def __eq__(cls, other: object) -> bool:
        return isinstance(other, SchemaType) and cls.identity == other.identity

    def __hash__(cls) -> int:
        return hash(cls.identity)

    def model_json_schema(cls) -> Node:
        return cast(Node, json.loads(json.dumps(cls.schema)))

    def model_validate_json(cls, text: str) -> dict[str, Any]:
        value = _ANY_OBJECT.validate_json(text)
        valid = cls.adapter.validate_python(_as_meant(value, cls.shape))
        return cast(dict[str, Any], _completed(valid, cls.shape))


_ANY_OBJECT = TypeAdapter(dict[str, Any])


def output_type(output: object) -> type[Any]:
    """The class for a schema. Anything else is given back, to be checked where it is used."""
    if isinstance(output, type) and issubclass(output, dict) and hasattr(output, "__get_pydantic_json_schema__"):
        output = output.__get_pydantic_json_schema__(None, None)  # A StructuredDict has no other way to its schema.
    if not isinstance(output, Mapping):
        return cast(type[Any], output)
    try:
        return _type_of(json.dumps(dict(output), ensure_ascii=False, allow_nan=False, separators=(",", ":")))
    except RecursionError:
        fault = "It is nested too deeply."
    except (ValueError, TypeError, UserError) as error:
        fault = str(error).replace("`StructuredDict(validate=True)`", "The validator")[:500]
    raise ArgumentError(f"The JSON schema cannot be used as an output. {fault}", code="bad_outputs")


def output_types(outputs: Iterable[object]) -> tuple[type[Any], ...]:
    """The classes for a list of outputs. A schema that is given twice counts once."""
    require_argument(not isinstance(outputs, type | Mapping), "outputs must be a list of types.")
    types: list[type[Any]] = []
    for output in map(output_type, outputs):
        if not (isinstance(output, SchemaType) and output in types):
            types.append(output)
    return tuple(types)


def output_json(output: object, *, by_alias: bool | None = None) -> str:
    """A model or a dict as JSON."""
    return output.model_dump_json(by_alias=by_alias) if isinstance(output, BaseModel) else to_json(output).decode()


def field_names(output: type[Any]) -> list[str]:
    """The fields of an output type itself."""
    return output.shape.names if isinstance(output, SchemaType) else list(getattr(output, "model_fields", ()))


def schema_pack(output: SchemaType) -> type[Any]:
    """The reply to several questions at once. Only its list is validated here, and each entry on its own later."""
    own = output.model_json_schema()
    definitions = {"$defs": own.pop("$defs")} if "$defs" in own else {}
    entry = {"type": "object", "properties": {"id": {"type": "string"}, "output": own}, "required": ["id", "output"]}
    frame = {
        "title": f"{output.__name__}Pack",
        "description": "The answers to several questions, one entry for each id.",
        "type": "object",
        "properties": {"answers": {"type": "array"}},
        "required": ["answers"],
    }
    shown = {**definitions, **frame, "properties": {"answers": {"type": "array", "items": entry}}}
    return _new_type(f"{output.__name__}Pack", _identity(shown), shown, checked=frame)


@lru_cache(maxsize=32)
def _type_of(text: str) -> SchemaType:
    if len(text) > _MOST_CHARACTERS:
        raise ValueError(f"It has {len(text):,} characters, and the limit is {_MOST_CHARACTERS:,}.")
    given = json.loads(text.encode())
    schema = self_contained(given)
    require_bounded(schema)
    while "$ref" in schema:  # Providers want an object at the top.
        name = schema.pop("$ref").rpartition("/")[2]
        if {"properties", "required"} & schema.keys() & schema["$defs"][name].keys():
            raise ValueError("It has fields both at the top and behind a $ref there. Join them with allOf.")
        schema = self_contained(schema["$defs"][name] | schema)
    if "properties" in schema:
        schema.setdefault("type", "object")
    if schema.get("type") != "object":
        raise ValueError('It must have "type": "object". Put a list or a single value in a field.')
    identity = _identity(schema)
    dialect = {"$schema": given["$schema"]} if isinstance(given.get("$schema"), str) else {}
    return _new_type(_name(schema, identity), identity, schema, checked=dialect | schema)


def _new_type(name: str, identity: str, schema: Node, *, checked: Node) -> SchemaType:
    adapter = _validator(checked)
    made = SchemaType(name, (dict,), {"identity": identity, "schema": schema, "adapter": adapter})
    made.shape = Shape(checked, [checked])
    made.objects = [set(Shape(schema, [node]).names) for node in nodes(schema)]
    return made


def _validator(schema: Node) -> TypeAdapter[dict[str, Any]]:
    """Pydantic AI's validator, which fetches nothing and matches patterns in linear time."""
    with needs_extra("schema", "A JSON schema as an output"):
        import jsonschema  # noqa: F401
    copy = json.loads(json.dumps(schema))
    for node in nodes(copy):
        if pattern := _FORMATS.get(str(node.get("format"))):
            node.setdefault("pattern", pattern)
    dialect = {"$schema": copy["$schema"]} if "$schema" in copy else {}
    # StructuredDict writes out what is under `$defs`, and so refuses recursion there.
    return TypeAdapter(StructuredDict(dialect | self_contained(copy, under="definitions"), validate=True))


def _identity(schema: Node) -> str:
    return hashlib.sha256(json.dumps(schema, sort_keys=True).encode()).hexdigest()


def _name(schema: Node, identity: str) -> str:
    """The title, as a tool's name. Where that would lose letters, or there is none, a hash tells schemas apart."""
    title = str(schema.get("title", ""))
    name = re.sub(r"[^A-Za-z0-9_-]", "_", title)
    if title.isascii() and name[:1].isalpha() and len(name) <= _LONGEST_NAME:
        return name
    return f"Output_{identity[:8]}"


def _as_meant(value: Any, shape: Shape) -> Any:
    """The value, with lists and objects that came as strings decoded, and without nulls for an optional citation."""
    if isinstance(value, str) and shape.types - {"null"} and shape.types <= {"array", "object", "null"}:
        with suppress(ValueError, RecursionError):
            value = json.loads(value) if value.lstrip().startswith(("[", "{")) else value
    if isinstance(value, list):
        item = shape.item()
        return [_as_meant(each, item) for each in value]
    if not isinstance(value, dict):
        return value
    meant = {}
    for name, each in value.items():
        field = shape.field(name)
        is_filler = each is None and name in _CITATION and field.types == {"string"} and not shape.requires(name)
        if not is_filler:
            meant[name] = _as_meant(each, field)
    return meant


def _completed(value: Any, shape: Shape) -> Any:
    """Checks know an entry by its fields, so one that left out `source_ids`, or half a citation, would escape them."""
    if isinstance(value, list):
        item = shape.item()
        return [_completed(each, item) for each in value]
    if not isinstance(value, dict):
        return value
    fields = {name: _completed(each, shape.field(name)) for name, each in value.items()}
    if "source_ids" in shape.names:
        fields.setdefault("source_ids", [])
    elif shape.names:
        fields.pop("source_ids", None)  # Nothing has validated it, and it would make the entry count as traced.
    if all(name in shape.names for name in _CITATION) and any(name in fields for name in _CITATION):
        fields |= {name: None for name in _CITATION if name not in fields}
    return fields
