"""Putting the rows of merges together, and taking rows out, without a model."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence

from ..types.outputs import cited_ids
from ..types.walk import fields_of, names_in, updated
from .provenance import Merge, holds_rows, is_traced


def can_join(merges: Sequence[Merge]) -> bool:
    """Whether putting the rows together loses nothing, because the outputs differ in nothing else."""
    outputs = [merge.output for merge in merges]
    lists = _row_lists(outputs)
    emptied = [updated(output, dict.fromkeys(lists, ())) for output in outputs]
    return bool(lists) and all(output == emptied[0] for output in emptied)


def joined(merges: Sequence[Merge]) -> Merge:
    """The rows of all the merges, with the other fields of the one that covers most."""
    widest = max(merges, key=lambda merge: len(merge.origins))
    outputs = [merge.output for merge in merges]
    rows = {
        name: kind(row for output in outputs for row in _rows(output, name))
        for name, kind in _row_lists(outputs).items()
    }
    return Merge.citing(updated(widest.output, rows)) if rows else widest


def with_rows_sorted(merge: Merge, place_of: Callable[[Sequence[str]], int]) -> Merge:
    """The rows in the order that `place_of` gives for the ids that each cites."""
    rows = {
        name: kind(sorted(_rows(merge.output, name), key=lambda row: place_of(cited_ids(row))))
        for name, kind in _row_lists([merge.output]).items()
    }
    return Merge(updated(merge.output, rows), merge.origins)


def without_rows_citing(output: object, ids: Collection[str]) -> Merge | None:
    """What is left of a merge when those inputs are reduced again. None if no row can be kept."""
    kept = {
        name: kind(row for row in _rows(output, name) if not any(cited in ids for cited in cited_ids(row)))
        for name, kind in _row_lists([output]).items()
    }
    return Merge.citing(updated(output, kept)) if any(kept.values()) and not is_traced(output) else None


def _row_lists(outputs: Sequence[object]) -> dict[str, type]:
    """The top-level fields that hold traced entries, and whether each is a list or a tuple. None counts as empty."""
    columns = {name: [fields_of(output).get(name) for output in outputs] for name in names_in(outputs)}
    return {
        name: next(type(value) for value in values if value)
        for name, values in columns.items()
        if all(isinstance(value, list | tuple | None) for value in values) and holds_rows(values)
    }


def _rows(output: object, name: str) -> Iterable[object]:
    return fields_of(output).get(name) or ()
