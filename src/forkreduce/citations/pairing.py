"""Pair the entries of an output with those of its repair by what they claim, wherever they stand."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from pydantic import BaseModel
from rapidfuzz import fuzz

from ..types.walk import Steps, fields_of, walk
from .typography import skeleton

# The model never sees local mending, so it returns a mended entry as it first wrote it.
_SAME_BEFORE_MENDING = 90

Values = dict[str, Any]
"""An entry's repairable fields."""


def counterparts(
    original: object, updated: object, names: Sequence[str], wanted: Collection[Steps]
) -> Iterator[tuple[Steps, Values]]:
    """For each wanted entry, the values of the updated entry that makes the same claim, if there is one."""
    offered = _by_claim(updated, names)
    for claim, group in _by_claim(original, names).items():
        if any(steps in wanted for steps in group):
            yield from _paired(group, list(offered.get(claim, {}).values()), wanted)


def claim_of(output: object, steps: Steps, names: Sequence[str]) -> str:
    """What an entry and all around it state, as text. Citations, ids and the other cited entries are left out."""
    nodes = dict(walk(output))
    members = {place[:depth] for place in _repairable(nodes, names) for depth in range(1, len(place) + 1)}
    others = {place for place in members if isinstance(place[-1], int) and place != steps[: len(place)]}
    stated = []
    for place, node in nodes.items():
        if node is None or not place or fields_of(node) or isinstance(node, list | tuple | set | frozenset | Mapping):
            continue
        is_bookkeeping = (
            place[-1] in (*names, "found") or "source_ids" in place or _generated(nodes[place[:-1]], place[-1])
        )
        if not is_bookkeeping and not any(place[:depth] in others for depth in range(len(place) + 1)):
            stated.append(str(node))
    return " ; ".join(filter(None, stated))


def most_alike(original: object, steps: Steps, updated: object, names: Sequence[str]) -> tuple[Values, str]:
    """For an entry whose claim did not come back: the values and the claim of the new entry that is most like it."""
    old = _repairable(dict(walk(original)), names)
    offers = _repairable(dict(walk(updated)), names)
    others = [values for place, values in old.items() if place != steps]
    places = [place for place, values in offers.items() if values not in others]
    if not places:
        return {}, ""
    best = max(places, key=lambda place: fuzz.ratio(_gist(old[steps]), _gist(offers[place])))
    return offers[best], claim_of(updated, best, names)


def _repairable(nodes: Mapping[Steps, object], names: Sequence[str]) -> dict[Steps, Values]:
    return {steps: values for steps, node in nodes.items() if (values := _values(node, names))}


def _paired(
    group: dict[Steps, Values], offers: list[Values], wanted: Collection[Steps]
) -> Iterator[tuple[Steps, Values]]:
    """Entries that claim the same thing are paired one to one, the most similar first."""
    # Repeating a sibling's good quote is a way of withdrawing the bad one.
    settled = [values for steps, values in group.items() if steps not in wanted]
    old = {steps: _gist(values) for steps, values in group.items() if values not in offers or steps in wanted}
    new = {index: _gist(values) for index, values in enumerate(offers) if values not in settled}
    pairs = [(fuzz.ratio(old[steps], new[index]), steps, index) for steps in old for index in new]
    for likeness, steps, index in sorted(pairs, key=lambda pair: -pair[0]):
        if steps in old and index in new and (steps in wanted or likeness >= _SAME_BEFORE_MENDING):
            del old[steps], new[index]
            if steps in wanted:
                yield steps, offers[index]


def _gist(values: Values) -> str:
    return skeleton(" ".join(map(str, values.values())))


def _by_claim(output: object, names: Sequence[str]) -> dict[object, dict[Steps, Values]]:
    """An entry's claim is its other fields and those of everything around it, since a citation may be nested."""
    nodes = dict(walk(output))
    repairable = _repairable(nodes, names)
    holders = {steps[:depth] for steps in repairable for depth in range(len(steps) + 1)}
    children = defaultdict(list)
    for steps in list(nodes)[1:]:
        children[steps[:-1]].append(steps)

    @cache
    def content(steps: Steps) -> str:
        node = nodes[steps]
        if not isinstance(node, list | tuple | set | frozenset | Mapping) and not fields_of(node):
            return "" if node is None else repr(node)
        # A collection may lose or reorder its cited members without changing what the others claim.
        is_collection = not fields_of(node) or isinstance(node, Mapping)
        parts = [
            (repr(child[-1]) if fields_of(node) else "", content(child))
            for child in children[steps]
            if child[-1] not in names and not (is_collection and child in holders) and not _generated(node, child[-1])
        ]
        stated = [f"{name}:{len(text)}:{text}" for name, text in parts if text]
        return ",".join(sorted(stated) if isinstance(node, Mapping) else stated)

    groups: dict[object, dict[Steps, Values]] = defaultdict(dict)
    for steps, values in repairable.items():
        around = [nodes[steps[:depth]] for depth in range(len(steps) + 1)]
        route = [step for step, parent in zip(steps, around, strict=False) if fields_of(parent)]
        claim = (*route, *map(type, around), *(content(steps[:depth]) for depth in range(len(steps) + 1)))
        groups[claim][steps] = values
    return groups


def _values(node: object, names: Sequence[str]) -> Values:
    fields = fields_of(node)
    return {name: fields[name] for name in names if name in fields}


def _generated(node: object, name: Any) -> bool:
    """A default factory may give a new id or time on each parse, which the model did not claim."""
    field = type(node).model_fields.get(name) if isinstance(node, BaseModel) else None
    return bool(field and field.default_factory) and name not in getattr(node, "model_fields_set", ())
