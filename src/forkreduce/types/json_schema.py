"""Reading a JSON schema that a caller gave: its references, and the fields that it declares."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any
from urllib.parse import unquote

Node = dict[str, Any]

_NAMED = ("properties", "patternProperties", "dependentSchemas", "dependencies")
_BRANCHES = ("allOf", "anyOf", "oneOf", "then", "else")
_ON_SAME_VALUE = (*_BRANCHES, "if", "not", "dependentSchemas", "dependencies")
_ON_PARTS = (
    *("properties", "patternProperties", "additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
)
_NOT_KEPT = ("$defs", "definitions", "$id", "id", "$anchor", "$schema")
_MOST_NODES = 20_000
_MOST_DEPTH = 64


def children(node: Node, keywords: tuple[str, ...] = (*_ON_SAME_VALUE, *_ON_PARTS)) -> Iterator[Node]:
    """The schemas directly under these keywords."""
    for keyword in keywords:
        value = node.get(keyword)
        if keyword in _NAMED and isinstance(value, dict):
            value = list(value.values())
        yield from (child for child in (value if isinstance(value, list) else [value]) if isinstance(child, dict))


def nodes(schema: Node) -> Iterator[Node]:
    """The schema, and every schema inside it or among its `$defs`."""
    yield schema
    for child in [*children(schema), *schema.get("$defs", {}).values()]:
        yield from nodes(child)


def self_contained(schema: Node, under: str = "$defs") -> Node:
    """A copy in which all that is referred to stands under one keyword at the top, so that it can be nested."""
    names: dict[str, str] = {}
    definitions: Node = {}

    def define(reference: str) -> str:
        if reference not in names:
            target = _target(schema, reference)
            name = re.sub(r"[^A-Za-z0-9_-]", "_", reference.rpartition("/")[2])
            while name in names.values():
                name += "_"
            names[reference] = name
            definitions[name] = _copied(target, define)
        return f"#/{under}/{names[reference]}"

    top = _copied(schema, define)
    return {under: definitions, **top} if definitions else top


def _copied(node: Any, define: Callable[[str], str]) -> Any:
    if isinstance(node, list):
        return [_copied(each, define) for each in node]
    if not isinstance(node, dict):
        return node
    copy: Node = {}
    for keyword, value in node.items():
        if keyword in ("$dynamicRef", "$recursiveRef"):
            raise ValueError(f"It uses {keyword}, which is not supported. Use $ref.")
        if keyword == "$ref":
            copy[keyword] = define(str(value))
        elif keyword in _NAMED and isinstance(value, dict):
            copy[keyword] = {name: _copied(child, define) for name, child in value.items()}
        elif keyword in _ON_SAME_VALUE or keyword in _ON_PARTS:
            copy[keyword] = _copied(value, define)
        elif keyword not in _NOT_KEPT:
            copy[keyword] = value
    return copy


def _target(schema: Node, reference: str) -> Node:
    if reference != "#" and not reference.startswith("#/"):
        raise ValueError(f"The $ref {reference!r:.200} does not start with #/. Nothing is fetched: put it in $defs.")
    target: Any = schema
    try:
        for step in unquote(reference).split("/")[1:]:
            target = target[int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        target = None
    if not isinstance(target, dict):
        raise ValueError(f"The $ref {reference!r:.200} points at no schema.")
    return target


def require_bounded(schema: Node) -> None:
    """Refuse references that would make validation go on for ever, or nearly so."""
    seen = count()

    def visit(node: Node, depth: int, entered: tuple[str, ...], on_this_value: tuple[str, ...]) -> None:
        if next(seen) > _MOST_NODES or depth > _MOST_DEPTH:
            raise ValueError(f"With its references it has over {_MOST_NODES:,} parts, or over {_MOST_DEPTH} levels.")
        reference = node.get("$ref")
        if reference in on_this_value:
            raise ValueError(f"The $ref {reference!r:.200} leads back to itself.")
        if reference and reference not in entered:
            visit(_target(schema, reference), depth + 1, (*entered, reference), (*on_this_value, reference))
        for child in children(node, _ON_SAME_VALUE):
            visit(child, depth + 1, entered, on_this_value)
        for child in children(node, _ON_PARTS):
            visit(child, depth + 1, entered, ())

    for start in [schema, *schema.get("$defs", {}).values()]:
        visit(start, 0, (), ())


class Shape:
    """What a schema says of one place in a value, through all its references and branches."""

    def __init__(self, schema: Node, starts: list[Any]) -> None:
        self._schema = schema
        self._nodes: list[Node] = []
        waiting = list(starts)
        for node in waiting:
            if isinstance(node, dict) and not any(node is known for known in self._nodes):
                self._nodes.append(node)
                waiting += children(node, _BRANCHES)
                if "$ref" in node:
                    waiting.append(_target(schema, node["$ref"]))
        self.names = [name for node in self._nodes for name in node.get("properties", ())]
        """The fields that an object here can have."""
        self.types: set[str] = set()
        for node in self._nodes:
            kind = node.get("type", [])
            self.types.update([kind] if isinstance(kind, str) else kind)

    def requires(self, name: str) -> bool:
        return any(name in node.get("required", ()) for node in self._nodes)

    def field(self, name: str) -> Shape:
        found = [node.get("properties", {}).get(name, node.get("additionalProperties")) for node in self._nodes]
        return Shape(self._schema, found)

    def item(self) -> Shape:
        return Shape(self._schema, [item for node in self._nodes for item in children(node, ("items", "prefixItems"))])
