"""Payloads that stand in the store under the hash of their content, and in a history only as that hash.

The codec runs on the worker's own event loop, just before and after a workflow's turn. So it can read the store, and do
work that would pass the two seconds that Temporal allows a turn. Other workflows' payloads pass through unchanged.
"""

from __future__ import annotations

import asyncio
import hashlib
import itertools
import json
import zlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.converter import PayloadCodec, SerializationContext, WithSerializationContext

from ...core.errors import ForkReduceError
from ...core.saved_values import json_bytes
from ...execution.stores import Store

_PREFIX = "parcel:1:"
"""The number is the version of all that parcels hold."""
_STORED, _INLINE, _HELD = b"forkreduce/stored", b"forkreduce/inline", b"forkreduce/held"
_LARGE = 64_000
_MOST_INLINE = 1_500_000

_held: dict[bytes, Any] = {}
"""Objects on their way between the codec and a workflow of this process."""
_tokens = itertools.count()


class StoreDown(ForkReduceError):
    """A workflow waits this out: Temporal tries its turn again."""


async def put(store: Store, content: bytes) -> str:
    ref, packed = await asyncio.to_thread(_packed, content) if len(content) > _LARGE else _packed(content)
    await store.put(ref, packed)
    return ref


def _packed(content: bytes) -> tuple[str, bytes]:
    return _PREFIX + hashlib.sha256(content).hexdigest(), zlib.compress(content, 1)


async def get(store: Store, ref: str) -> bytes:
    if not ref.startswith(_PREFIX):
        raise ForkReduceError("The client and the workers run different versions of forkreduce.", code="bad_version")
    try:
        packed = await store.get(ref)
    except KeyError:
        message = "The client and every worker must use the same store, and this one lacks an entry of the run."
        raise ForkReduceError(message, code="store_not_shared") from None
    except Exception as error:
        raise StoreDown(str(error), code="bad_store") from None
    return zlib.decompress(packed)


def wrap(data: object, *, opens: str = "", must_arrive: bool = False) -> RawValue:
    """`opens` names how a workflow's input is prepared. What `must_arrive` travels inline if the store is down."""
    return RawValue(
        Payload(metadata=_labels(_INLINE, opens=opens, must_arrive="yes" * must_arrive), data=json_bytes(data))
    )


def in_history(data: object) -> RawValue:
    """For counts, which need no trip to the store. Not every data converter could carry an infinite one."""
    return RawValue(Payload(metadata=_labels(b"binary/plain"), data=json_bytes(data)))


def wrap_later(make: Callable[[], Awaitable[object]], *, opens: str = "") -> RawValue:
    """For data that takes long to make."""
    return RawValue(_hold(make, opens))


def reference(ref: str, *, opens: str) -> RawValue:
    """For a client, which has no codec."""
    return RawValue(Payload(metadata=_labels(_STORED, opens=opens), data=ref.encode()))


def unwrap(parcel: RawValue) -> Any:
    payload = parcel.payload
    value = _held.pop(payload.data) if payload.metadata["encoding"] == _HELD else json.loads(payload.data)
    if isinstance(value, Exception):
        raise value
    return value


def _hold(value: object, opens: str = "") -> Payload:
    token = str(next(_tokens)).encode()
    _held[token] = value
    return Payload(metadata=_labels(_HELD, opens=opens), data=token)


def _labels(encoding: bytes, **labels: str) -> dict[str, bytes]:
    return {"encoding": encoding, **{name: value.encode() for name, value in labels.items() if value}}


@dataclass
class Parcels(PayloadCodec, WithSerializationContext):
    store: Store
    prepare: Callable[[str, str], Awaitable[object]]
    """From the name in `opens` and a reference, to what the workflow is given."""
    outer: PayloadCodec | None
    """The caller's own codec."""

    def with_context(self, context: SerializationContext) -> Self:
        outer = self.outer
        return replace(self, outer=outer.with_context(context)) if isinstance(outer, WithSerializationContext) else self

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        # Also on a replay: with a query waiting, a turn whose commands are really sent can claim to be one.
        stored = [await self._stored(payload) for payload in payloads]
        return await self.outer.encode(stored) if self.outer else stored

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [await self._fetched(p) for p in (await self.outer.decode(payloads) if self.outer else payloads)]

    async def _stored(self, payload: Payload) -> Payload:
        encoding = payload.metadata.get("encoding")
        if encoding not in (_INLINE, _HELD):
            return payload
        content = payload.data if encoding == _INLINE else json_bytes(await _held.pop(payload.data)())
        try:
            return reference(await put(self.store, content), opens=payload.metadata.get("opens", b"").decode()).payload
        except Exception:
            if "must_arrive" in payload.metadata and len(content) < _MOST_INLINE:
                return payload
            raise

    async def _prepared(self, name: str, ref: str) -> object:
        try:
            return await self.prepare(name, ref)
        except StoreDown:
            raise
        except Exception as error:  # The workflow fails with it. Raised here, it would be tried for ever.
            return error

    async def _fetched(self, payload: Payload) -> Payload:
        if payload.metadata.get("encoding") != _STORED:
            return payload
        if opens := payload.metadata.get("opens"):
            return _hold(await self._prepared(opens.decode(), payload.data.decode()))
        return Payload(metadata=_labels(_INLINE), data=await get(self.store, payload.data.decode()))
