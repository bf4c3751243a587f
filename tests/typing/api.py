"""Pins the API's types. Strict mypy reads this file, and fails on an ignore that is not needed."""

from typing import Any, assert_type

from pydantic import BaseModel
from pydantic_ai import StructuredDict

from forkreduce import CitationCheck, CitationRepair, Plan, Query, QueryResult, RunResult, Session, Span, Traced


class Clause(BaseModel):
    text: str


class Summary(Traced):
    text: str


def review(session: Session) -> Plan[Clause, Summary]:
    plan = session.map([Query("Term?", Clause)])
    assert_type(plan, Plan[Clause, None])
    plan.filter(lambda clause: clause.txt)  # type: ignore[attr-defined]
    plan.redcue(output=Summary)  # type: ignore[attr-defined]
    plan.check(CitationCheck(), on_failure="ignore")  # type: ignore[arg-type]
    return plan.check(CitationCheck(), repair=CitationRepair()).filter(lambda c: c.text).reduce(output=Summary)


async def use_schemas(session: Session, schema: dict[str, Any]) -> None:
    assert_type(await session.ask(Query("Term?", schema)), QueryResult[Any])
    assert_type(session.map([Query("Term?", StructuredDict(schema))]).reduce(output=schema), Plan[Any, Any])
    assert_type(session.map([Query("Term?", Clause)]).reduce(output=StructuredDict(schema)), Plan[Clause, Any])
    Query("Term?", int)  # type: ignore[type-var]


async def use(session: Session) -> None:
    assert_type(await session.ask(Query("Term?", Clause)), QueryResult[Clause])
    assert_type((await session.reduce(["a"], output=Summary)).output, Summary | None)
    result = await review(session).run()
    assert_type(result.merged, Summary | None)
    assert_type(result.answers["q1"].output, Clause | None)
    assert_type(result.evidence(result.merged), list[Span])
    async for event in review(session).stream():
        if event.kind == "answer_ready":
            assert_type(event.answer, QueryResult[Clause])
        elif event.kind == "run_finished":
            assert_type(event.result, RunResult[Clause, Summary])
