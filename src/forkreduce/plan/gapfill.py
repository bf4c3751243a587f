"""A follow-up that looks for passages which the merge has missed, and asks about each."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

from ..calls.waiting import resolved
from ..types.actions import Accept, Action, Drop, Fail
from ..types.citations import USUAL_FIELDS
from ..types.errors import ArgumentError, require_hook
from ..types.failures import permanent
from ..types.listing import require_ids
from ..types.outputs import cited_ids
from ..types.query import Query
from ..types.schema_outputs import Output, SchemaType, field_names, output_type
from ..types.walk import declares, fields_of, walk
from .provenance import one_line_json
from .steps import RoundState

if TYPE_CHECKING:
    from ..session import Session

_INSTRUCTIONS = "List the passages in this scope that matter and are not covered yet, each with a question to ask."
_LEAD = "gap_fill_lead"
"""Key in a query's `meta`: which lead it asks about."""


@dataclass(frozen=True)
class Scope:
    """One area in which `GapFill` looks for missed passages: a name, and what it covers."""

    name: str
    responsibility: str


@dataclass
class LeadReport:
    """What a lead policy is told: the passages that `GapFill` is about to ask about, and those that it skips."""

    kind: str
    new_positions: list[str]
    duplicate_positions: list[str]
    """Positions of leads that the merge covers, or that were given before."""
    leads: list[Any]


class LeadPolicy(Protocol):
    """Decides which of `GapFill`'s leads are asked about."""

    def decide(self, report: LeadReport, /) -> Action | Awaitable[Action]:
        """Return `Accept`, `Drop` or `Fail`."""


class AcceptLeads:
    """The default lead policy: ask about every new lead."""

    def decide(self, report: LeadReport, /) -> Action:
        return Accept()


@dataclass(frozen=True)
class _Lead:
    position: str
    key: str
    """Equal for two leads that ask the same thing of the same place."""
    value: object


@dataclass
class GapFill:
    """A follow-up that finds passages which the merge has missed, and asks about each. Pass it to `plan.followup`.

    It asks once for each scope, for a list of leads, and then once for each new lead.
    """

    lead_output: Output
    item_output: Output
    scopes: Sequence[Scope] | None = None
    instructions: str = _INSTRUCTIONS
    policy: LeadPolicy | None = None
    lead_items: Callable[[Any], Iterable[Any]] | None = None
    lead_position: Callable[[Any], str | int | None] | None = None
    covered_positions: Callable[[Any], Iterable[str | int | None]] | None = None
    query_for_lead: Callable[[Any, RoundState], Query] | None = None

    def __post_init__(self) -> None:
        require_hook(self.policy or AcceptLeads(), "A lead policy", "decide")
        require_ids([scope.name for scope in self.scopes or ()])
        lead_type = output_type(self.lead_output)
        name = getattr(lead_type, "__name__", repr(lead_type))
        members = set(field_names(lead_type))
        if not isinstance(lead_type, SchemaType):
            members.update(dir(lead_type))
        if not self.lead_items and not {"leads", "items"} & members:
            raise ArgumentError(f"{name} needs a field named leads or items, or GapFill needs lead_items.")
        if not self.lead_position and not declares(lead_type, USUAL_FIELDS.block):
            raise ArgumentError(f"The leads in {name} need a block_id, or GapFill needs lead_position.")

    async def __call__(self, state: RoundState, session: Session) -> list[Query]:
        covered = await self._covered(state)
        scopes = self.scopes or [Scope("all", "everything in the documents")]
        found = await session.fork([self._scope_query(scope, covered, state) for scope in scopes])
        values = [lead for result in found if result.output for lead in await self._leads_in(result.output)]
        leads = await self._placed(values, session.documents.blocks, state)
        new, repeated = _new_and_repeated(leads, covered, state)
        positions = list(dict.fromkeys(lead.position for lead in new))
        report = LeadReport("leads", positions, repeated, [lead.value for lead in new])
        action = await resolved((self.policy or AcceptLeads()).decide(report))
        if isinstance(action, Accept | Drop):
            dropped = [str(item) for item in action.items] if isinstance(action, Drop) else ()
            return await self._queries([lead for lead in new if lead.position not in dropped], state)
        if isinstance(action, Fail):
            state.failures.append(permanent("leads_rejected", action.reason))
        else:
            state.failures.append(permanent("bad_action", f"A lead policy cannot answer {action!r}."))
        return []

    async def _covered(self, state: RoundState) -> dict[str, None]:
        if self.covered_positions:
            positions = () if state.merged is None else await resolved(self.covered_positions(state.merged))
            return dict.fromkeys(sorted(str(position) for position in positions if position is not None))
        faults = [
            *(state.report.check_failures if state.report else ()),
            *(fault for answer in state.answers.values() for fault in answer.check_failures),
        ]
        invented = [(fault.block_id, fault.quote) for fault in faults]
        cited = state.inputs if state.merged is None else cited_ids(state.merged)
        behind = [state.merged, *(state.inputs.get(name) for name in cited)]
        blocks = []
        for _, entry in walk(behind):
            fields = fields_of(entry)
            # An entry that names a block covers it even without a quote.
            for kind in state.citation_fields:
                if (fields.get(kind.block), fields.get(kind.quote)) not in invented:
                    blocks.append(fields.get(kind.block))
        return dict.fromkeys(block for block in blocks if block and isinstance(block, str))

    def _scope_query(self, scope: Scope, covered: Collection[str], state: RoundState) -> Query:
        lines = [
            self.instructions,
            f"Scope {scope.name}: {scope.responsibility}",
            f"Already covered: {one_line_json(list(covered))}",
            "" if state.merged is None else f"The merge so far: {one_line_json(state.merged)}",
        ]
        name = f"gapfill-r{state.round}-{scope.name}"
        return Query("\n".join(filter(None, lines)), self.lead_output, name, round=state.round)

    async def _leads_in(self, output: object) -> Iterable[object]:
        if self.lead_items:
            return await resolved(self.lead_items(output))
        if isinstance(output, dict):
            return output.get("leads", output.get("items")) or ()
        return getattr(output, "leads", getattr(output, "items", None)) or ()

    async def _placed(self, values: Sequence[object], blocks: Collection[str], state: RoundState) -> list[_Lead]:
        """The leads that point somewhere. The others are reported, as they may be real gaps."""
        leads = []
        for value in values:
            position = await resolved(self.lead_position(value)) if self.lead_position else _block_of(value)
            position = "" if position is None else str(position).strip()
            if position and (self.lead_position or position in blocks):
                leads.append(_Lead(position, f"{position} {' '.join(_question(value).lower().split())}", value))
            else:
                message = f"A lead points at no known block, and was not asked: {one_line_json(value):.300}"
                state.failures.append(permanent("unknown_lead", message, position=position))
        return leads

    async def _queries(self, leads: Sequence[_Lead], state: RoundState) -> list[Query]:
        queries = []
        uses: dict[str, int] = {}
        for lead in leads:
            uses[lead.position] = number = uses.get(lead.position, 0) + 1
            name = f"gap-r{state.round}-{' '.join(lead.position.split())}" + (f"-{number}" if number > 1 else "")
            if self.query_for_lead:
                query = await resolved(self.query_for_lead(lead.value, state))
            else:
                query = Query(_question(lead.value), self.item_output)
            queries.append(replace(query, id=query.id or name, meta={**query.meta, _LEAD: lead.key}))
        return queries


def _new_and_repeated(
    leads: Sequence[_Lead], covered: Collection[str], state: RoundState
) -> tuple[list[_Lead], list[str]]:
    seen = {answer.query.meta.get(_LEAD) for answer in state.answers.values() if answer.query}
    new, repeated = [], []
    for lead in leads:
        if lead.position in covered or lead.key in seen:
            repeated.append(lead.position)
        else:
            new.append(lead)
            seen.add(lead.key)
    return new, list(dict.fromkeys(repeated))


def _block_of(lead: object) -> object:
    return fields_of(lead).get(USUAL_FIELDS.block)


def _question(lead: object) -> str:
    fields = fields_of(lead)
    return str(fields.get("question") or fields.get("text") or "").strip() or str(lead)
