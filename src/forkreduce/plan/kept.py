"""A checked result in the store, so that a rerun which could change nothing does not check each answer again."""

from __future__ import annotations

import hashlib
import json
from contextlib import suppress
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic_ai.usage import RunUsage

from ..calls.prefix import digest
from ..results.run import RunResult
from ..results.saving import result_from_data, result_to_data
from ..results.values import adapter, json_bytes
from ..types.documents import Document
from ..types.usage import UsageSummary
from .plan import Plan

if TYPE_CHECKING:
    from ..session import SessionFactory


class KeptResult:
    """The place of one plan's result. A plan without a `fingerprint` has none.

    The replies stay the record of what was paid. So a store that fails here costs only the time of replaying them.
    """

    def __init__(self, plan: Plan, factory: SessionFactory) -> None:
        settings = factory.settings
        self._session = plan.session
        self._outputs = factory.outputs
        self._store = settings.store if plan.steps.fingerprint else None
        self._key = ""
        if self._store is not None:
            documents = hashlib.sha256(adapter(list[Document]).dump_json(plan.session.documents.documents)).hexdigest()
            policy = settings.policy
            options = [
                settings.pack,
                repr(settings.window),
                policy.context_limit,
                policy.repair_failure,
                policy.retries,
            ]
            asked = [plan.steps.fingerprint, plan.session.prefix_hash, documents, factory.bare_transport.identity]
            self._key = f"result:{digest([_code_hash(), asked, options])}"

    async def get(self) -> RunResult | None:
        """The result as a replay would give it, if it is there."""
        with suppress(Exception):
            if self._store is not None:
                data = json.loads(await self._store.get(self._key))
                documents = self._session.documents.documents
                return _as_replayed(result_from_data(data | {"documents": documents}, self._outputs))
        return None

    async def put(self, result: RunResult) -> None:
        """Keep a result in which nothing failed. A rerun would try the rest of any other again."""
        if self._store is not None and not result.failures:
            with suppress(Exception):
                await self._store.put(self._key, json_bytes(result_to_data(result) | {"documents": []}))


def _as_replayed(result: RunResult) -> RunResult:
    for call in result.results:
        call.usage = RunUsage(cost=Decimal(0))
        call.cache_hit_tokens = call.attempts = 0
        call.elapsed_ms = call.warmup_ms = call.warmup_cost = 0.0
        call.replayed = True
    result.usage = UsageSummary.of(result.results)
    return result


@cache
def _code_hash() -> str:
    """Any change to the library can change a verdict, and two installs from git can share a version number."""
    sources = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
