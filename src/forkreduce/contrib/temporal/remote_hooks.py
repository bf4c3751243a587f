"""A plan's checks, local mending and filters, run by an activity. They may be slow, and may do I/O."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

from ...core.checks import CheckFailure, Selective
from ...core.documents import Span
from ...core.prefix import Prefix, digest
from ...core.saved_values import Json, OutputTypes, adapter, dump_output, tagged
from ...core.scope import resolved
from ...pipeline.plan import Plan
from .activity_calls import Errands
from .leg_tape import Tape
from .overruns import Fuse

_FAILURES, _SPANS = adapter(list[CheckFailure]), adapter(dict[str, list[Span]])

# One thread: hooks need not be thread-safe, and many busy threads would starve the workflows' own.
_thread = ThreadPoolExecutor(1, "forkreduce-hooks")

wanted_calls: ContextVar[list[object]] = ContextVar("forkreduce_wanted_calls")
"""Queries that a hook tried to ask in an activity, where they would escape the budget."""


def _hooks_of(plan: Plan[Any, Any]) -> list[Any]:
    """Both sides build the plan, and name a hook by its place here."""
    pairs = ((step.check, step.repair) for step in plan._steps.checks)
    return [plan._world.locator, *itertools.chain(*pairs), *plan._steps.filters]


def _call(hook: Any, role: str, prefix: Prefix, output: Any, failures: Sequence[CheckFailure]) -> Any:
    if role == "filter":
        return hook(output)
    if role == "mend":
        return hook.mend(output, failures, documents=prefix.documents)
    return (hook.locate if role == "locate" else hook)(output, documents=prefix.documents)


def _dump(role: str, value: Any) -> Any:
    if role == "check":
        return _FAILURES.dump_python(list(value or ()), mode="json")
    if role == "locate":
        return _SPANS.dump_python(value, mode="json")
    return dump_output(value) if role == "mend" else bool(value)


def _load(role: str, data: Any, prefix: Prefix) -> Any:
    if role in ("check", "locate"):
        return (_FAILURES if role == "check" else _SPANS).validate_python(data)
    return OutputTypes(prefix.outputs).load(data) if role == "mend" else data


async def run_hook(plan: Plan[Any, Any], number: int, role: str, output: Json, failures: object) -> Json:
    """The activity's side. A hook that asks the model gives no value, and the workflow then runs it itself."""
    prefix, wanted = plan._world.prefix, list[object]()
    wanted_calls.set(wanted)
    subject = OutputTypes(prefix.outputs).load(output)
    before, arguments = tagged(subject), (prefix, subject, _FAILURES.validate_python(failures))
    call = partial(copy_context().run, _call, _hooks_of(plan)[number], role, *arguments)
    try:
        value = await resolved(await asyncio.wrap_future(_thread.submit(call)))
    except Exception:
        if not wanted:
            raise
    if wanted:
        return {}
    return {"value": _dump(role, value), "edited": None if tagged(subject) == before else dump_output(subject)}


class _StandIn(SimpleNamespace):
    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.call(*arguments, **keywords)


class RemoteHooks:
    """The workflow's side."""

    def __init__(self, plan: Plan[Any, Any], errands: Errands, tape: Tape, fuse: Fuse) -> None:
        self._plan = plan
        self._hooks = _hooks_of(plan)
        self._errands = errands
        self._tape = tape
        self._fuse = fuse

    def plan(self) -> Plan[Any, Any]:
        """The same plan, with a stand-in for each hook."""
        plan, numbers = self._fused(), itertools.count()
        plan._world.locator = self._stand_in(next(numbers), "check")
        checks = tuple(
            replace(step, check=self._stand_in(next(numbers), "check"), repair=self._stand_in(next(numbers), "mend"))
            for step in plan._steps.checks
        )
        return plan._with(
            checks=checks, filters=tuple(self._stand_in(next(numbers), "filter") for _ in plan._steps.filters)
        )

    def _fused(self) -> Plan[Any, Any]:
        """The hooks that stay in the workflow. One that has asked the session goes on in a later turn."""
        plan, fused = self._plan, self._fuse.around
        session, step, follow_up = plan._world.session, plan._steps.reduce, plan._steps.follow_up
        vars(session).update(fork=fused(session.fork), reduce=fused(session.reduce))
        if step:
            check = _StandIn(evaluate=fused(step.check.evaluate)) if step.has_own_check else step.check
            step = replace(step, check=check, coverage=_StandIn(decide=fused(step.coverage.decide)))
        return plan._with(reduce=step, follow_up=follow_up and fused(follow_up))

    def _stand_in(self, number: int, role: str) -> Any:
        if (hook := self._hooks[number]) is None:
            return None

        def has(*names: str) -> list[str]:
            return [name for name in names if hasattr(hook, name)]

        return _StandIn(
            call=partial(self._run, number, role),
            **{name: partial(self._run, number, name) for name in has("locate", "mend")},
            **{name: self._fuse.around(getattr(hook, name)) for name in has("build_query", "apply")},
            **{name: getattr(hook, name) for name in has("applies_to", "max_rounds")},
        )

    async def _run(
        self, number: int, role: str, output: Any, failures: Sequence[CheckFailure] = (), **_: object
    ) -> Any:
        hook, prefix = self._hooks[number], self._plan._world.prefix
        if number == 0 and isinstance(hook, Selective) and not hook.applies_to(type(output)):
            return {}  # The session's own locator, and an output that holds no quotes.
        outcome = await self._outcome(number, role, output, failures) if type(output) in prefix.outputs else {}
        if edited := outcome.get("edited"):  # The hook changed the output in place.
            output.__setstate__(OutputTypes(prefix.outputs).load(edited).__getstate__())
        if "value" in outcome:
            return _load(role, outcome["value"], prefix)
        return await self._fuse.around(_call)(hook, role, prefix, output, failures)

    async def _outcome(self, number: int, role: str, output: Any, failures: Sequence[CheckFailure]) -> Any:
        key = digest([number, role, tagged(output)])
        if self._tape.has(key):
            return self._tape.take(key)
        outcome = await self._errands.chore(role, "hook", number, role, dump_output(output), _dump("check", failures))
        self._tape.write(key, outcome)
        return outcome
