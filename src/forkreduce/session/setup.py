"""All of a session but its documents. Sessions made from one setup share its budget, limits and store."""

from __future__ import annotations

import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypedDict

from pydantic import BaseModel
from pydantic_ai.models import Model
from pydantic_ai.usage import RequestUsage

from ..core.documents import Document, DocumentIndex
from ..core.errors import ForkReduceError, require_argument, require_count
from ..core.policy import Policy
from ..core.prefix import OutputMode, Prefix
from ..core.text import estimate_tokens
from ..execution.budget import Ledger
from ..execution.executor import Executor, LocalExecutor
from ..execution.journal import Journal
from ..execution.stores import Store, open_store
from ..models.choice import context_window, members, resolve_model, takes_tools
from ..models.pricing import Pricer
from ..models.sender import Instrument, Sender
from ..pipeline.prompts import BARE_NOTE, PART_NOTE
from ..pipeline.steps import require_hook
from .advice import reserve_of
from .answering import Answering
from .calls import Calls, Warmup
from .courier import Courier
from .estimating import LEAST_CACHED
from .session import Session
from .split import SplitAnswering
from .split_parts import parts_of
from .split_window import BoundedCalls, Window

Oversize = Literal["warn", "split"]

_BYTES_PER_TOKEN = 4


class CallOptions(TypedDict, total=False):
    """The options of `build` that say how calls are made."""

    output_mode: OutputMode | None
    policy: Policy | None
    warmup: Warmup
    executor: Executor | None
    model_settings: Mapping[str, Any] | None
    store: Store | str | os.PathLike[str] | None
    instrument: Instrument


class Options(CallOptions, total=False):
    instructions: str
    pack: int
    oversize: Oversize
    show_meta: Sequence[str]


class Setup:
    def __init__(
        self,
        model: Model | str,
        *,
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
    ) -> None:
        require_argument(warmup in (True, False, "first_token"), 'warmup must be True, False or "first_token".')
        require_count("pack", pack)
        require_argument(oversize in ("warn", "split"), 'oversize must be "warn" or "split".')
        require_argument(isinstance(instructions, str), "instructions must be text.")
        require_argument(isinstance(policy, Policy | None), "policy must be a Policy.")
        require_argument(not isinstance(outputs, type), "outputs must be a list of types.")
        self.model = resolve_model(model)
        self.instructions = instructions
        self.outputs = tuple(outputs)
        self.output_mode: OutputMode = output_mode or ("tools" if takes_tools(self.model) else "prompted")
        self.policy = policy or (executor.policy if isinstance(executor, LocalExecutor) else Policy())
        self.warmup = warmup
        self.executor = executor or LocalExecutor(self.policy)
        self.model_settings = dict(model_settings or {})
        self.pack = pack
        self.oversize = oversize
        self.show_meta = (show_meta,) if isinstance(show_meta, str) else tuple(show_meta)
        self.instrument = instrument
        self.ledger = Ledger(self.policy)
        self._ranks = itertools.count()
        self._validate()
        self.window = self._window() if oversize == "split" else None
        self.store = None if store is None else open_store(store)

    def session(self, documents: Sequence[Document]) -> Session:
        prefix = self.prefix(documents)
        if self.window and self.window.room(prefix) < 0:
            return Session(self._split(prefix, self.window))
        return Session(self.answering(prefix))

    def bare_session(self) -> Session:
        """A session with no documents."""
        prefix = self.prefix([])
        return Session(self.answering(prefix, warms=_is_cacheable(prefix)))

    def prefix(self, documents: Sequence[Document], note: str = "") -> Prefix:
        index = DocumentIndex(documents, self.show_meta)
        instructions = "\n\n".join(filter(None, [self.instructions, note]))
        return Prefix(index, instructions, self.outputs, self.output_mode, packed=self.pack > 1)

    def answering(self, prefix: Prefix, *, warms: bool = True, policy: Policy | None = None) -> Answering:
        sender = self._sender(prefix)
        parts = (prefix, sender, self.courier(prefix, sender), self.ledger, warms and self.warmup, next(self._ranks))
        calls = BoundedCalls(*parts).within(self.window) if self.window else Calls(*parts)
        return self.world(calls, policy or self._advised_policy())

    def world(self, calls: Calls, policy: Policy) -> Answering:
        return Answering(calls, self.executor, policy, self.pack)

    def courier(self, prefix: Prefix, sender: Sender) -> Courier:
        return Courier(sender, None if self.store is None else Journal(self.store, prefix, sender.identity))

    def _sender(self, prefix: Prefix) -> Sender:
        return Sender(self.model, prefix, self.policy, self.model_settings, self.instrument)

    def _advised_policy(self) -> Policy:
        """In a tiny window the usual reserve is all of it, which would warn of a document that fits."""
        if self.window and self.window.reserve < reserve_of(self.policy, self.window.size):
            return replace(self.policy, context_reserve=self.window.reserve)
        return self.policy

    def _window(self) -> Window:
        size, bare = self.policy.context_limit or context_window(self.model), self.prefix([])
        return Window.of(size, self.policy, self._sender(bare).max_tokens, bare)

    def _split(self, whole: Prefix, window: Window) -> SplitAnswering:
        # The window is enforced on these prefixes, so they need no warnings about it.
        quiet = replace(self.policy, context_limit=None)
        bare = self.prefix([], BARE_NOTE)
        room = window.room(self.prefix([], PART_NOTE)) * _BYTES_PER_TOKEN
        worlds = [
            self.answering(bare, warms=_is_cacheable(bare), policy=quiet),
            *(self.answering(self.prefix(part, PART_NOTE), policy=quiet) for part in parts_of(whole.documents, room)),
        ]
        for world in worlds:
            Session(world)  # The executor is handed a session, and makes its attempts on that one's prefix.
        return SplitAnswering(whole, worlds[0], worlds[1:], window, self.policy)

    def _validate(self) -> None:
        self.prefix([])
        require_hook(self.executor, "An executor", "run_query")
        name = self.model.model_name
        if self.output_mode == "native":
            is_able = all(member.profile.get("supports_json_schema_output") for member in members(self.model))
            require_argument(is_able, f'{name} has no native output. Use output_mode="tools" or "prompted".')
        has_cap = self.ledger.budget.max_cost is not None
        if has_cap and Pricer(self.model, self.policy.price).of_usage(RequestUsage(input_tokens=1)) is None:
            message = f"max_cost needs a price, and none is known for {name}. Give Policy(price=Price(input, output))."
            raise ForkReduceError(message, code="no_price")


def _is_cacheable(prefix: Prefix) -> bool:
    """Where it is not, a warm-up would only cost time."""
    return estimate_tokens(prefix.bytes) >= LEAST_CACHED
