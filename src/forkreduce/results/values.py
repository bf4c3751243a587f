"""Callers' values as plain JSON data: outputs, and whatever is in `Query.meta` and `Failure.detail`."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cache, lru_cache
from pathlib import Path
from sys import float_info
from typing import Any, Literal
from uuid import UUID

from pydantic import AnyHttpUrl, AnyUrl, BaseModel, ConfigDict, HttpUrl, TypeAdapter, ValidationError

from ..types.errors import ArgumentError, ForkReduceError
from ..types.failures import Failure
from ..types.outputs import DiscardExplanations, PlainText, SupportVerdict
from ..types.schema_outputs import Output, SchemaType, output_types
from ..types.walk import fields_of, path_of, schema_nodes

Json = dict[str, Any]
Types = Mapping[str, Any]

_TAG = "$"
_MAX_DEPTH = 64
_COLLECTIONS = {kind.__name__: kind for kind in (tuple, set, frozenset)}
# A subclass comes before its base.
_SCALARS = {
    kind.__name__: kind
    for kind in (float, bytes, Decimal, datetime, date, time, timedelta, UUID, Path, HttpUrl, AnyHttpUrl, AnyUrl)
}


@cache
def adapter(kind: Any) -> TypeAdapter[Any]:
    """Pydantic's reader and writer for a type, made once."""
    return TypeAdapter(kind)


def json_bytes(data: object) -> bytes:
    """UTF-8 that stays readable. Half of a surrogate pair, which a model can emit, becomes its JSON escape."""
    return json.dumps(data, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def dump_failure(failure: Failure | None) -> object:
    return adapter(Failure | None).dump_python(failure, mode="json", fallback=repr)


def load_failure(data: object) -> Failure | None:
    failure: Failure | None = adapter(Failure | None).validate_python(data)
    return failure


def dump_output(output: BaseModel | Json) -> Json:
    """The output's own JSON where that validates back to an equal value, and otherwise its exact state.

    A validator may change a value each time it runs, and a merge that lost an invented id may break a constraint.
    """
    if isinstance(output, dict):
        return {"dict": tagged(output)}
    kind = type(output)
    with suppress(Exception):
        text = output.model_dump_json(by_alias=False, round_trip=True, warnings=False)
        if _validated(kind, text) == output:
            return {"type": kind.__name__, "value": json.loads(text, parse_constant=_refuse_constant)}
    return {"type": kind.__name__, "state": tagged(output)}


class OutputTypes:
    """The only classes that loading makes. A name in a file is looked up here, and is never imported."""

    def __init__(self, outputs: Sequence[Output]) -> None:
        types = output_types(outputs) if isinstance(outputs, list | tuple | set) else None
        if types is None or not all(_is_model(kind) or isinstance(kind, SchemaType) for kind in types):
            raise ArgumentError("outputs must be a list of BaseModel subclasses or JSON schemas.", code="bad_outputs")
        own: tuple[type, ...] = (PlainText, DiscardExplanations, SupportVerdict)
        self._outputs: Types = {kind.__name__: kind for kind in (*own, *types)}
        models: list[type] = [kind for kind in types if _is_model(kind)]
        self.inner = {name: kind for output in models for name, kind in _classes_in(output).items()}

    def named(self, name: str) -> type[BaseModel]:
        if name not in self._outputs:
            raise ForkReduceError(f"The result holds a {name}. Add that type to outputs=[...].", code="missing_output")
        kind: type[BaseModel] = self._outputs[name]
        return kind

    def load(self, data: Json) -> object:
        if "dict" in data:
            return untagged(data["dict"], {})
        kind = self.named(data["type"])
        if "state" in data:
            return untagged(data["state"], _classes_in(kind))
        try:
            return _validated(kind, json.dumps(data["value"]))
        except ValidationError as error:
            fault = error.errors()[0]
            raise _changed(kind, f"{path_of(fault['loc'])}: {fault['msg']}") from None


def tagged(value: Any, parents: tuple[int, ...] = ()) -> object:
    """Plain data, with a tag on each value that JSON has no type for. What cannot be rebuilt becomes its repr."""
    if value is None or type(value) in (str, bool) or (type(value) in (int, float) and abs(value) <= float_info.max):
        return value
    if id(value) in parents or len(parents) > _MAX_DEPTH:
        return "..."
    try:
        return _tagged(value, (*parents, id(value)))
    except Exception:
        return f"<{type(value).__name__}>"


def _tagged(value: Any, parents: tuple[int, ...]) -> object:
    def each(items: Iterable[object]) -> list[object]:
        return [tagged(item, parents) for item in items]

    if isinstance(value, Enum):
        return {_TAG: "enum", "type": type(value).__name__, "value": tagged(value.value, parents)}
    if isinstance(value, BaseModel) or (dataclasses.is_dataclass(value) and not isinstance(value, type)):
        state = {_TAG: "object", "type": type(value).__name__, "value": tagged(fields_of(value), parents)}
        private = getattr(value, "__pydantic_private__", None)
        return state | {"private": tagged(private, parents)} if private else state
    if isinstance(value, list):
        return each(value)
    if isinstance(value, Mapping):
        if all(type(key) is str and key != _TAG for key in value):
            return dict(zip(value, each(value.values()), strict=True))
        return {_TAG: "dict", "value": [each(pair) for pair in value.items()]}
    for name, kind in _COLLECTIONS.items():
        if isinstance(value, kind):
            return {_TAG: name, "value": each(value if kind is tuple else sorted(value, key=repr))}
    for name, scalar in _SCALARS.items():
        if isinstance(value, scalar):
            return {_TAG: name, "value": json.loads(_scalar(scalar).dump_json(value))}
    return str(value) if isinstance(value, str) else repr(value)


def untagged(data: object, types: Types) -> Any:
    """An object whose class is not among the types becomes a dict, and such an enum member becomes its value."""
    if isinstance(data, list):
        return [untagged(item, types) for item in data]
    if not isinstance(data, dict):
        return data
    if _TAG not in data:
        return {key: untagged(item, types) for key, item in data.items()}
    tag, value = data[_TAG], untagged(data["value"], types)
    if tag in ("enum", "object"):
        if (kind := types.get(data["type"])) is None:
            return value
        return kind(value) if tag == "enum" else _rebuilt(kind, value, untagged(data.get("private"), types))
    if tag in _SCALARS:
        return Decimal(value) if tag == "Decimal" else _scalar(_SCALARS[tag]).validate_json(json.dumps(value))
    try:
        return {"dict": dict, **_COLLECTIONS}[tag](value)
    except TypeError:  # A key or a member came back as a dict.
        return value


def _rebuilt(kind: Any, fields: Json, private: Json | None) -> object:
    """The object as it was. No validator or `__init__` runs, as each already has."""
    instance = object.__new__(kind)
    declared = list(kind.model_fields) if _is_model(kind) else [field.name for field in dataclasses.fields(kind)]
    if missing := [name for name in declared if name not in fields]:
        raise _changed(kind, f"{missing[0]}: Field required")
    own = {name: fields[name] for name in declared}
    extra = {name: value for name, value in fields.items() if name not in own}
    allows_extras = getattr(kind, "model_config", {}).get("extra") == "allow"
    if extra and not allows_extras:
        raise _changed(kind, f"{next(iter(extra))}: Extra inputs are not permitted")
    if not _is_model(kind):
        for name, value in own.items():
            object.__setattr__(instance, name, value)
        return instance
    state = {"__dict__": own, "__pydantic_fields_set__": set(fields), "__pydantic_private__": private}
    instance.__setstate__(state | {"__pydantic_extra__": extra if allows_extras else None})
    return instance


def _validated(kind: type[BaseModel], text: str) -> BaseModel:
    """A field that the type no longer has is an error, where by default it would be dropped without a word."""
    extra: Literal["forbid"] | None = None if _allows_extras(kind) else "forbid"
    return kind.model_validate_json(text, by_alias=False, by_name=True, extra=extra)


@lru_cache(maxsize=256)
def _allows_extras(output: type[BaseModel]) -> bool:
    return any(getattr(kind, "model_config", {}).get("extra") == "allow" for kind in _classes_in(output).values())


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def _changed(kind: type, fault: str) -> ForkReduceError:
    message = f"A saved {kind.__name__} does not fit that type, so the type changed or the file is damaged. {fault}"
    return ForkReduceError(message, code="bad_saved_result")


def _is_model(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, BaseModel)


@cache
def _scalar(kind: type) -> TypeAdapter[Any]:
    config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="strings")
    return TypeAdapter(kind, config=config)


@lru_cache(maxsize=256)
def _classes_in(output: type[BaseModel]) -> Types:
    """The models, dataclasses and enums that a value of this type can hold."""
    found = (node.get("cls") for node in schema_nodes(output))
    return {kind.__name__: kind for kind in (*found, output) if isinstance(kind, type)}
