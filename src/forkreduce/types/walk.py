"""The one walker over structured outputs: models, dataclasses, dicts, lists, tuples and sets."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter

from .schema_outputs import SchemaType

T = TypeVar("T")

Steps = tuple[Any, ...]
"""The field names, keys and indexes that lead from an output to a value inside it."""

Fields = Mapping[Any, Any]
"""A container's children, by field name, key or index."""

_SCALARS = {str, int, float, bool, type(None)}


def fields_of(value: object) -> Fields:
    """The named fields of a model, dataclass or dict. Anything else has none."""
    if type(value) in _SCALARS or type(value) is list:  # Most values are, and the tests below are slow.
        return {}
    if isinstance(value, BaseModel):
        fields = vars(value)
        if len(fields) == len(value.__pydantic_fields__) and not value.__pydantic_extra__:
            return fields
        return dict(BaseModel.__iter__(value))  # A subclass may have its own `__iter__`, or a field named `keys`.
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return {}


def names_in(values: Iterable[object]) -> list[Any]:
    """The fields that any of the values has, since a dict may leave some out."""
    return list(dict.fromkeys(name for value in values for name in fields_of(value)))


def _children(value: object) -> Fields:
    if value is None or isinstance(value, str | int | float):
        return {}
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, set | frozenset):
        return dict(enumerate(sorted(value, key=repr)))
    return fields_of(value)


def walk(value: object, steps: Steps = ()) -> Iterator[tuple[Steps, Any]]:
    """Every value inside `value`, itself first, in reading order."""
    yield steps, value
    for step, child in _children(value).items():
        if type(child) in _SCALARS:
            yield (*steps, step), child
        else:
            yield from walk(child, (*steps, step))


def with_fields(value: object, steps: Steps = ()) -> Iterator[tuple[Steps, Any, Fields]]:
    """The models, dataclasses and dicts inside `value`, each with its fields, in reading order."""
    if fields := fields_of(value):
        yield steps, value, fields
    for step, child in (fields or _children(value)).items():
        if type(child) not in _SCALARS:
            yield from with_fields(child, (*steps, step))


def entries(value: object, *names: str) -> Iterator[tuple[Steps, Any]]:
    """Those of them that have all the named fields."""
    return ((steps, node) for steps, node, fields in with_fields(value) if all(name in fields for name in names))


@lru_cache(maxsize=4096)
def path_of(steps: Steps) -> str:
    """Spell steps as `items[2].source`. The root is `$`."""
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    return path.removeprefix(".") or "$"


def is_within(path: str, parent: str) -> bool:
    return parent in ("$", path) or path.startswith((f"{parent}.", f"{parent}["))


def updated(value: Any, changes: Fields) -> Any:
    """A shallow copy of a container with some of its children replaced."""
    if isinstance(value, BaseModel):
        return value.model_copy(update=changes)
    if isinstance(value, Mapping):
        return {**value, **changes}
    if isinstance(value, list | tuple | set | frozenset):
        children = {**_children(value), **changes}.values()
        return getattr(value, "_make", type(value))(children)
    duplicate = copy.copy(value)
    for name, child in changes.items():
        object.__setattr__(duplicate, name, child)
    return duplicate


def rewrite(value: T, changes_for: Callable[[Steps, Any], Fields | None], steps: Steps = ()) -> T:
    """Copy `value`, giving each container the field changes that `changes_for` returns. The original is untouched."""
    children = _children(value)
    if not children:
        return value
    rewritten = {step: rewrite(child, changes_for, (*steps, step)) for step, child in children.items()}
    changes = {step: child for step, child in rewritten.items() if child is not children[step]}
    changes.update(changes_for(steps, value) or {})
    return updated(value, changes) if changes else value


@lru_cache(maxsize=256)
def schema_nodes(output: type) -> list[dict[str, Any]]:
    """Every node of the type's Pydantic core schema, which has all references resolved."""
    return [node for _, node in walk(TypeAdapter(output).core_schema) if isinstance(node, dict)]


def declares(output: type, *names: str) -> bool:
    """Whether a value of this type can hold an entry with all the named fields."""
    if isinstance(output, SchemaType):
        return any(fields.issuperset(names) for fields in output.objects)
    return _class_declares(output, *names)


@lru_cache(maxsize=1024)
def _class_declares(output: type, *names: str) -> bool:
    return any(set(names) <= _field_names(node) for node in schema_nodes(output))


def _field_names(node: dict[str, Any]) -> set[str]:
    if node.get("type") == "dataclass-args":
        return {field["name"] for field in node["fields"]}
    return set(node["fields"]) if node.get("type") in ("model-fields", "typed-dict") else set()
