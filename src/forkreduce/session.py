"""`build` and `Session`: a frozen prefix, and the ways to ask questions of it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Unpack, cast

from pydantic import BaseModel
from pydantic_ai.messages import ModelMessage
from pydantic_ai.models import Model
from typing_extensions import TypedDict, TypeVar

from .calls.batches.queue import BatchQueue
from .calls.batches.transport import BatchTransport
from .calls.caller import Caller, ModelCaller
from .calls.delivery import Delivery, deliveries_of, patient, require_delivery
from .calls.executor import Executor, LocalExecutor
from .calls.limits import Limits
from .calls.models import members, resolve_model, secrets_of, takes_tools
from .calls.packing import Pack, PackingCaller, pack_size, require_pack
from .calls.prefix import OutputMode, Prefix
from .calls.pricing import Pricer
from .calls.scope import PendingQuery, RunScope, enclosing_scope, pending_query
from .calls.settings import CallSettings
from .calls.tokens import TokenRatio
from .calls.transport import Instrument, LiveTransport, Transport
from .calls.tuning import CacheHabits
from .calls.warmup import LEAST_CACHED, Warmup
from .calls.window import Window, reserve_of, warn_of_prefix
from .files.sources import Source, documents_of
from .plan.inputs import Inputs
from .plan.parts import parts_of
from .plan.plan import Plan
from .plan.prompts import BARE_NOTE, FAMILY_NOTE, FAMILY_PART_NOTE, PART_NOTE
from .plan.provenance import Provenance, ProvenanceCheck
from .plan.reducing import Reducing
from .plan.splitting import SplittingCaller
from .plan.steps import AcceptUncovered, CoveragePolicy, ReduceStep, named
from .plan.sweeping import SweepingCaller
from .stores import Store, StorePlace, open_store
from .types.documents import Document, DocumentIndex
from .types.errors import ArgumentError, ForkReduceError, require_argument
from .types.policy import Policy, lowest_budget
from .types.query import Query, QueryResult
from .types.reports import ReduceOutcome
from .types.schema_outputs import JsonSchema, Output, output_type, output_types

T = TypeVar("T", bound=BaseModel)
M = TypeVar("M", bound=BaseModel, default=Any)

Oversize = Literal["warn", "split"]


class CallOptions(TypedDict, total=False):
    """The options of `build` that say how calls are made."""

    output_mode: OutputMode | None
    policy: Policy | None
    limits: Limits | None
    warmup: Warmup
    executor: Executor | None
    model_settings: Mapping[str, object] | None
    store: StorePlace | None
    instrument: Instrument
    delivery: Delivery


class Options(CallOptions, total=False):
    """The options of `build`, which `Corpus` and the others take too."""

    instructions: str
    pack: Pack
    oversize: Oversize
    show_meta: Sequence[str]
    short_quotes: bool


def build(
    model: Model | str,
    *,
    documents: Source | Iterable[Source],
    outputs: Sequence[Output],
    **options: Unpack[Options],
) -> Session:
    """Freeze a prefix that every query of the session shares. No model call is made.

    Args:
        model: A Pydantic AI model, or a model string such as `"anthropic:claude-sonnet-4-6"`.
        documents: Text, a Block, a Document or a Path, or a list of those.
        outputs: Every type that a query, a reduce or a follow-up will ask for: a model class, or a JSON schema.
        instructions: What the model is told before the documents.
        output_mode: `"tools"` by default, or `"prompted"` on a model that cannot take tools.
        policy: Concurrency, retries and the budget.
        limits: A budget, concurrency and rate limits that this session shares with others.
        warmup: Whether one call fills the cache before the others go, as it does by default. `"first_token"` waits
            only for the start of its reply, and `"auto"` does so where the cache is known to allow that.
        executor: Replaces `LocalExecutor(policy)`.
        model_settings: Pydantic AI's settings, the same for every call.
        pack: The most questions in one call, 1 by default, or `"all"`. Packs are kept to what the reply limit holds.
            Packing is cheaper, and can change answers.
        oversize: `"split"` asks documents that do not fit the window in parts, and combines the answers.
        store: A SQLite path, a `postgresql://` URL or a Store, from which a rerun replays paid replies.
        short_quotes: The model writes only the ends of a long quote, and the rest is filled in from the source. That
            is faster and cheaper, and the result holds the same whole quotes.
        show_meta: Block labels to show to the model, such as `["page", "heading"]`.
        instrument: OpenTelemetry spans, on where a tracer provider is set. They hold no prompt or reply unless
            this is an `InstrumentationSettings` that includes content.
        delivery: `"flex"` and `"batch"` cost half as much as `"live"`, the default, and take minutes or hours.
    """
    loaded = documents_of(documents)
    return SessionFactory(model, outputs=outputs, **options).session(loaded)


class Session:
    """Documents, instructions and output types, frozen into a prefix that every query shares. `build` makes one.

    Attributes:
        documents: The documents and their blocks.
        rendered_documents: The documents as the model reads them.
        prefix_hash: A SHA-256 of the whole prefix. It changes whenever the provider's cache would miss.
        context_warning: Set if the prefix is estimated to be too large for `Policy.context_limit`.
        parts: How many prefixes each question is asked of. It is 1 unless the documents are split.
    """

    def __init__(self, model: Model, caller: Caller, model_caller: ModelCaller | None, parts: int = 1) -> None:
        self.model = model
        self.caller = caller
        self.policy = caller.policy
        self.documents = caller.prefix.documents
        self.rendered_documents = caller.prefix.documents.rendered
        self.instructions = caller.prefix.instructions
        self.output_mode = caller.prefix.mode
        self.prefix_hash = caller.prefix.hash
        self.context_warning = warn_of_prefix(caller.prefix, caller.policy) if model_caller else None
        self.parts = parts
        self._model_caller = model_caller
        self._numbers = itertools.count(1)

    def __repr__(self) -> str:
        return f"Session({self.model.model_name}, {self.documents!r}, prefix_hash={self.prefix_hash[:12]})"

    @property
    def model_caller(self) -> ModelCaller:
        """The caller that makes single attempts. A split session has none, as no one request sees all its parts."""
        if self._model_caller is None:
            raise ForkReduceError("One attempt cannot read a split document. Use session.ask.", code="split_session")
        return self._model_caller

    def starts_with_prefix(self, messages: Sequence[ModelMessage]) -> bool:
        """Whether a transcript continues this session's documents, and so would be read from the cache."""
        return self.caller.starts_with_prefix(messages)

    async def ask(self, query: Query[T]) -> QueryResult[T]:
        """Answer one query. A call that fails gives a result with a `failure`, and does not raise."""
        [result] = await self.fork([query])
        return result

    async def fork(self, queries: Iterable[Query[T]]) -> list[QueryResult[T]]:
        """Answer the queries together. The results are in the same order."""
        asked = self._named(queries, self._numbers)
        by_id: dict[str | None, QueryResult] = {}

        async def keep(result: QueryResult) -> None:
            by_id[result.query_id] = result

        scope = RunScope()
        try:
            with scope.active():
                await self.caller.ask_each(asked, scope, keep)
        finally:
            results = [by_id[query.id] for query in asked if query.id in by_id]
            failures = [result.failure for result in results if result.failure]
            scope.report_to_parent(results + scope.hook_calls, failures + scope.hook_failures)
        if scope.error:
            raise scope.error
        return cast(list[QueryResult[T]], results)

    def map(self, queries: Iterable[Query[T]]) -> Plan[T, None]:
        """Start a plan with these queries. Nothing is sent until it is run."""
        numbers = itertools.count(1)
        asked = self._named(queries, numbers)
        # A plan numbers its own queries, so that it sends the same merge each time. Hooks' queries come after them.
        self._numbers = itertools.count(max(next(numbers), next(self._numbers)))
        return Plan(self, tuple(asked))

    async def reduce(
        self,
        items: Iterable[Any],
        *,
        output: type[M] | JsonSchema,
        instructions: str = "",
        check: ProvenanceCheck | None = None,
        max_batch: int = 200,
        coverage: CoveragePolicy | None = None,
        max_rounds: int = 3,
        id_of: Callable[[Any], str] | None = None,
        round_index: int = 0,
    ) -> ReduceOutcome[M]:
        """Merge any values now, outside a plan. The arguments are those of `Plan.reduce`.

        An item's id is that of its `ReduceItem` or `QueryResult`, or else `id_of(item)`, its `id` field or its place.
        """
        step = ReduceStep(
            output_type(output),
            instructions,
            check or Provenance(),
            max_batch,
            coverage or AcceptUncovered(),
            max_rounds,
        )
        scope = RunScope()
        inputs = Inputs.of_items(items, id_of)
        reducing = Reducing(self.caller, scope, step.validated(self.caller.prefix), inputs, round_index)
        try:
            with scope.active():
                await reducing.run()
        finally:
            scope.report_to_parent(reducing.calls + scope.hook_calls, reducing.failures + scope.hook_failures)
        if scope.error:
            raise scope.error
        return cast(ReduceOutcome[M], reducing.outcome())

    async def run_once(self, query: Query[T]) -> QueryResult[T]:
        """Make one attempt at the query, within the budget. This is what your own executor calls."""
        require_argument(not query.sweep, "A sweep takes many attempts. Use session.ask.")
        if pending := pending_query():
            return await self.model_caller.attempt(query, pending)
        [query] = self._named([query], self._numbers)
        scope = enclosing_scope() or RunScope()
        result = await self.model_caller.attempt(query, PendingQuery(scope))
        scope.hook_calls.append(result)
        return result

    def _named(self, queries: Iterable[Query[T]], numbers: itertools.count[int]) -> list[Query[T]]:
        if isinstance(queries, Query | str):
            raise ArgumentError("Pass a list of Query objects.", code="bad_query")
        return named(list(queries), self.caller.prefix, lambda: f"q{next(numbers)}")


class SessionFactory:
    """The options of `build`, checked. The sessions that one factory makes share its limits and its store."""

    def __init__(
        self,
        model: Model | str,
        *,
        outputs: Sequence[Output],
        instructions: str = "",
        output_mode: OutputMode | None = None,
        policy: Policy | None = None,
        limits: Limits | None = None,
        warmup: Warmup = True,
        executor: Executor | None = None,
        model_settings: Mapping[str, object] | None = None,
        pack: Pack = 1,
        oversize: Oversize = "warn",
        store: StorePlace | None = None,
        show_meta: Sequence[str] = (),
        short_quotes: bool = False,
        instrument: Instrument = None,
        delivery: Delivery = "live",
    ) -> None:
        is_known = warmup in (True, False, "first_token", "auto")
        require_argument(is_known, 'warmup must be True, False, "first_token" or "auto".')
        require_pack(pack)
        require_argument(oversize in ("warn", "split"), 'oversize must be "warn" or "split".')
        require_argument(isinstance(instructions, str), "instructions must be text.")
        self.model = resolve_model(model)
        self._ratio = TokenRatio(member.model_name for member in members(self.model))
        self.instructions = instructions
        self.outputs = output_types(outputs)
        self._output_mode: OutputMode = output_mode or ("tools" if takes_tools(self.model) else "prompted")
        self._model_settings = dict(model_settings or {})
        self._show_meta = (show_meta,) if isinstance(show_meta, str) else tuple(show_meta)
        self._short_quotes = short_quotes
        self._instrument = instrument
        self._ranks = itertools.count()
        self._side_models: dict[str, Model] = {}
        self.settings = replace(
            CallSettings.of(policy, limits, executor),
            warmup=warmup,
            pack=pack_size(pack, self.model, self._model_settings),
            habits=CacheHabits.of(self.model, self._model_settings),
        )
        self._batch_queues: dict[int, BatchQueue] = {}
        self._use_delivery(delivery, has_own_executor=executor is not None)
        self.bare_prefix = self.prefix([])
        """The prefix without documents."""
        self.bare_transport = self._transport(self.bare_prefix, self.settings)
        self._require_able_model()
        if oversize == "split":
            self.settings = replace(self.settings, window=self._window())
        # Last, so that bad options leave no file behind.
        if store is not None:
            self.settings = replace(self.settings, store=open_store(store))

    def session(self, documents: Sequence[Document], owner: str = "", store: Store | None = None) -> Session:
        """A session on the documents, split if they do not fit.

        Its spending is noted under the `owner`, if any. The `store` is for a factory that has none.
        """
        prefix = self.prefix(documents)
        settings = replace(
            self.settings, owner=owner, store=store if self.settings.store is None else self.settings.store
        )
        if self._short_quotes:
            settings = replace(settings, quoted=prefix.documents)
        window = settings.window
        if window and window.room(prefix) < 0:
            return self._split_session(prefix, window, settings)
        # In a tiny window the usual reserve is all of it, which would warn of a document that fits.
        if window and window.reserve < reserve_of(settings.policy, window.size):
            settings = replace(settings, policy=replace(settings.policy, context_reserve=window.reserve))
        if not documents:
            settings = _without_needless_warmup(settings, prefix)
        return self._single_session(prefix, settings)

    def prefix(self, documents: Sequence[Document], *notes: str) -> Prefix:
        """The prefix for these documents. The notes follow the instructions. With none, a family gets its own."""
        index = DocumentIndex(documents, self._show_meta)
        if index.is_family and not notes:
            notes = (FAMILY_NOTE,)
        instructions = "\n\n".join(filter(None, [self.instructions, *notes]))
        has_packs = self.settings.pack > 1
        return Prefix(index, instructions, self.outputs, self._output_mode, has_packs, self._ratio, self._short_quotes)

    def _single_session(self, prefix: Prefix, settings: CallSettings) -> Session:
        callers: dict[tuple[type, object], Caller] = {}

        def side_caller(output: type[BaseModel], model: Model | str | None) -> Caller:
            key = output, model if isinstance(model, str) else id(model)
            if key not in callers:
                side = self._side_session(output, model, settings)
                if model is None and output in prefix.outputs:
                    side.model_caller.replies.follow(caller.replies)
                callers[key] = side.caller
            return callers[key]

        batches = None
        if settings.delivery != "batch" and "batch" in deliveries_of(self.model):
            batches = partial(self._transport, prefix, replace(settings, delivery="batch"))
        transport = self._transport(prefix, settings)
        caller = ModelCaller(prefix, transport, settings, next(self._ranks), side_caller, batches)
        inner = PackingCaller(caller) if settings.pack > 1 else caller
        caller.session = Session(self.model, SweepingCaller(inner, [caller]), caller)
        return caller.session

    def _side_session(self, output: type[BaseModel], model: Model | str | None, settings: CallSettings) -> Session:
        """The session for short questions on the side: one output type, no documents, and perhaps another model."""
        side = copy(self)
        side.outputs = (output,)
        side._short_quotes = False
        side.settings = replace(settings, warmup=False, pack=1, window=None)
        if isinstance(model, str):  # Resolved once, since each resolution opens a new connection pool.
            model = self._side_models[model] = self._side_models.get(model) or resolve_model(model)
        if model is not None and model is not self.model:
            side._use_model(resolve_model(model))
        # For some models Pydantic AI always explains its own tags first, which would be a quarter of so short a call.
        side._model_settings = {"framing_announcement": "when_needed", **side._model_settings}
        side.bare_prefix = side.prefix([])
        side.bare_transport = side._transport(side.bare_prefix, side.settings)
        side._require_able_model()
        return side._single_session(side.bare_prefix, side.settings)

    def _use_model(self, model: Model) -> None:
        """The session's output mode, settings and window were chosen for its own model, and may not suit this one."""
        self.model = model
        self._ratio = TokenRatio(member.model_name for member in members(model))
        self._output_mode = "tools" if takes_tools(model) else "prompted"
        self._model_settings = {name: value for name, value in self._model_settings.items() if name == "max_tokens"}
        require_delivery(self.settings.delivery, model, self._model_settings)
        policy = self.settings.policy
        is_listed = Pricer(model, None).of_tokens(1, 0) is not None
        policy = replace(policy, price=None if is_listed else policy.price, context_limit=None)
        self.settings = replace(self.settings, policy=policy)

    def _split_session(self, whole: Prefix, window: Window, settings: CallSettings) -> Session:
        # The window is enforced on these prefixes, so they need no warnings about it.
        quiet = replace(settings, policy=replace(settings.policy, context_limit=None))
        bare_notes, part_notes = [BARE_NOTE], [PART_NOTE]
        if whole.documents.is_family:
            bare_notes += [FAMILY_NOTE]
            part_notes += [FAMILY_NOTE, FAMILY_PART_NOTE]
        bare_prefix = self.prefix([], *bare_notes)
        bare = self._single_session(bare_prefix, _without_needless_warmup(quiet, bare_prefix))
        room = int(window.room(self.prefix([], *part_notes)) * self._ratio.for_splitting)
        prefixes = [self.prefix(part, *part_notes) for part in parts_of(whole.documents, room)]
        parts = [self._single_session(prefix, quiet) for prefix in prefixes]
        inner = SplittingCaller(whole, bare.model_caller, [part.caller for part in parts], settings)
        return Session(self.model, SweepingCaller(inner, [part.model_caller for part in parts]), None, len(parts))

    def _use_delivery(self, delivery: Delivery, *, has_own_executor: bool) -> None:
        require_delivery(delivery, self.model, self._model_settings)
        policy = patient(self.settings.policy, delivery)
        self.settings = replace(self.settings, delivery=delivery, policy=policy)
        if delivery != "live" and not has_own_executor:
            self.settings = replace(self.settings, executor=LocalExecutor(policy, limits=self.settings.limits[-1]))

    def _transport(self, prefix: Prefix, settings: CallSettings) -> Transport:
        common = self.model, prefix, self.settings.policy, self._model_settings, self._instrument
        if settings.delivery == "batch":
            return BatchTransport(*common, self._batch_queue, settings.arrivals, may_prime=bool(settings.warmup))
        return LiveTransport(*common, settings.delivery)

    def _batch_queue(self) -> BatchQueue:
        """The one that all sessions on this model share. It is made when first needed, once the store is open."""
        settings, key = self.settings, id(self.model)
        if key not in self._batch_queues:
            secrets = secrets_of(self.model, self._model_settings)
            self._batch_queues[key] = BatchQueue(
                self.model, settings.store, settings.policy, settings.arrivals, secrets
            )
        return self._batch_queues[key]

    def _window(self) -> Window:
        policy, transport = self.settings.policy, self.bare_transport
        size = policy.context_limit or transport.context_window
        return Window.of(size, policy, transport.max_tokens, self.bare_prefix)

    def _require_able_model(self) -> None:
        name = self.model.model_name
        if self._output_mode == "native":
            is_able = all(member.profile.get("supports_json_schema_output") for member in members(self.model))
            require_argument(is_able, f'{name} has no native output. Use output_mode="tools" or "prompted".')
        budget = lowest_budget(limits.policy.budget for limits in self.settings.limits)
        if budget.max_cost is not None and self.bare_transport.pricer.of_tokens(1, 0) is None:
            message = f"max_cost needs a price, and none is known for {name}. Give Policy(price=Price(input, output))."
            raise ForkReduceError(message, code="no_price")


def _without_needless_warmup(settings: CallSettings, prefix: Prefix) -> CallSettings:
    """A prefix with no documents may be too short to be cached, and a warm-up would then only cost time."""
    return settings if prefix.ratio.tokens_in(prefix.bytes) >= LEAST_CACHED else replace(settings, warmup=False)
