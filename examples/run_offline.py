"""A whole plan on a fictional tender, with no key: map, check, repair, reduce and gap fill.

KeywordModel is not an LLM. It matches keywords, which is enough to show how the steps fit together.
"""

from pydantic import BaseModel

from forkreduce import (
    Accept,
    Citation,
    CitationCheck,
    CitationRepair,
    DiscardExplanations,
    GapFill,
    Query,
    ReduceReport,
    RequireReason,
    Scope,
    Traced,
    build,
)
from forkreduce.testing import KeywordModel

TENDER = [
    "Saltmere Harbour Trust invites bids for dredging the inner basin to a depth of six metres.",
    "Bids must be lodged at the harbour office by noon on 14 March 2031. Late bids are returned unopened.",
    "The contractor shall hold liability insurance of at least 2,000,000 euro throughout the works.",
    "Each week of delay incurs a penalty of 4,500 euro, up to a tenth of the contract price.",
]


class Answer(BaseModel):
    text: str
    citations: list[Citation]


class Finding(Traced):
    text: str


class Findings(BaseModel):
    items: list[Finding]


class Lead(BaseModel):
    block_id: str
    question: str


class Leads(BaseModel):
    leads: list[Lead]


class ExplainGaps:
    def decide(self, report: ReduceReport) -> Accept | RequireReason:
        return RequireReason(tuple(report.uncovered)) if report.uncovered else Accept()


def main() -> None:
    session = build(
        KeywordModel(),
        documents=TENDER,
        instructions="Answer from the tender alone, and quote it.",
        outputs=[Answer, Findings, Leads, DiscardExplanations],
    )
    questions = [
        Query("By when must bids be lodged?", Answer, id="deadline"),
        Query("What insurance must the contractor hold?", Answer, id="insurance"),
    ]
    result = (
        session.map(questions)
        .check(CitationCheck(), repair=CitationRepair())
        .reduce(output=Findings, coverage=ExplainGaps())
        .followup(GapFill(Leads, Answer, scopes=[Scope("lateness", "any penalty for delay")]))
        .run_sync()
    )
    for finding in result.merged.items if result.merged else []:
        print(", ".join(finding.source_ids))
        for span in result.evidence(finding):
            print(f'    {span.block}: "{span.text}"')
    print(result)


if __name__ == "__main__":
    main()
