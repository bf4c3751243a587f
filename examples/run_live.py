"""Three questions on a fictional lease, on a real model. This spends money: at most 12 short calls.

OPENAI_API_KEY=... OPENAI_MODEL=... [OPENAI_BASE_URL=...] python examples/run_live.py
"""

import os
import sys

from pydantic import BaseModel

from forkreduce import (
    Budget,
    Citation,
    CitationCheck,
    CitationRepair,
    Policy,
    Query,
    Traced,
    build,
    openai_compatible_model,
)

LEASE = [
    "Quillon Estates lets Unit 4, Tanner's Yard, to Pellbrook Ceramics for five years from 1 June 2030.",
    "The rent is 2,400 euro a month, payable in advance, and rises by 2% on each anniversary.",
    "The tenant may end the lease after the third year by giving six months' written notice.",
]
QUESTIONS = ["What is the rent?", "Can the tenant leave early?", "May the tenant sublet?"]


class Answer(BaseModel):
    text: str
    citations: list[Citation]


class Summary(Traced):
    text: str


def main() -> None:
    if not (os.environ.get("OPENAI_API_KEY") and os.environ.get("OPENAI_MODEL")):
        sys.exit("Set OPENAI_API_KEY and OPENAI_MODEL first.")
    session = build(
        openai_compatible_model(),
        documents=LEASE,
        instructions="Answer from the lease alone, and quote it. Where it is silent, say so and cite nothing.",
        outputs=[Answer, Summary],
        policy=Policy(budget=Budget(max_requests=12)),
    )
    plan = session.map(Query(question, Answer) for question in QUESTIONS)
    result = plan.check(CitationCheck(), repair=CitationRepair()).reduce(output=Summary).run_sync()
    if result.merged:
        print(result.merged.text)
    for failure in result.failures:
        print(f"{failure.query_id}: {failure.message}")
    print(result)


if __name__ == "__main__":
    main()
