"""Freezing documents, instructions and output types into a session."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import BaseModel
from pydantic_ai.models import Model

from ..core.policy import Policy
from ..core.prefix import OutputMode
from ..execution.executor import Executor
from ..execution.stores import Store
from ..models.sender import Instrument
from .calls import Warmup
from .session import Session
from .setup import Oversize, Setup
from .sources import Source, documents_of


def build(
    model: Model | str,
    *,
    documents: Source | Iterable[Source],
    instructions: str = "",
    outputs: Sequence[type[BaseModel]],
    output_mode: OutputMode | None = None,
    policy: Policy | None = None,
    warmup: Warmup = True,
    executor: Executor | None = None,
    model_settings: Mapping[str, Any] | None = None,
    pack: int = 1,
    oversize: Oversize = "warn",
    store: Store | str | os.PathLike[str] | None = None,
    show_meta: Sequence[str] = (),
    instrument: Instrument = None,
) -> Session:
    """Freeze a prefix that every query of the session shares. No model call is made.

    Args:
        model: A Pydantic AI model, or a model string such as `"anthropic:claude-sonnet-4-6"`.
        documents: Text, a Block, a Document or a Path, or a list of those.
        instructions: What the model is told before the documents.
        outputs: Every type that a query, a reduce or a follow-up will ask for.
        output_mode: `"tools"` by default, or `"prompted"` on a model that cannot take tools.
        policy: Concurrency, retries and the budget.
        warmup: Whether one call fills the cache before the others go. `"first_token"` waits only for its start.
        executor: Replaces `LocalExecutor(policy)`.
        model_settings: Pydantic AI's settings, the same for every call.
        pack: The most questions in one call. Packing is cheaper, and can change answers.
        oversize: `"split"` asks documents that do not fit the window in parts, and combines the answers.
        store: A SQLite path, a `postgresql://` URL or a Store, from which a rerun replays paid replies.
        show_meta: Block labels to show to the model, such as `["page", "heading"]`.
        instrument: OpenTelemetry spans, on where a tracer provider is set. They hold no prompt or reply unless
            this is an `InstrumentationSettings` that includes content.
    """
    loaded = documents_of(documents)
    setup = Setup(
        model,
        instructions=instructions,
        outputs=outputs,
        output_mode=output_mode,
        policy=policy,
        warmup=warmup,
        executor=executor,
        model_settings=model_settings,
        pack=pack,
        oversize=oversize,
        store=store,
        show_meta=show_meta,
        instrument=instrument,
    )
    return setup.session(loaded)
