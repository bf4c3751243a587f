"""The checks of an answer on CUAD's labelled clauses: their time, false alarms, closest passages and cost."""

import argparse
import asyncio
import json
import random
import re
import time
from datetime import datetime
from pathlib import Path
from statistics import fmean, quantiles

from dateutil.parser import parse

from forkreduce import Citation, CitationCheck, ClaimCheck, DocumentIndex
from forkreduce.checklist import Checklist, Question
from forkreduce.checklist.questions import TextAnswer
from forkreduce.citations.search import PassageSearch
from forkreduce.files import load
from simulator import Simulator

from . import workload
from .tables import print_table

_ANSWER_WORDS = 25


class Contract:
    """A contract, and for each question the labelled clauses that could be located in it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.documents = DocumentIndex([load(path)])
        labels = json.loads(path.with_suffix(".labels.json").read_bytes())
        self.clauses = {id: list(filter(None, map(self._cited, texts))) for id, texts in labels.items()}

    def _cited(self, text: str) -> Citation | None:
        start = " ".join(text.split())[:20]
        for block in self.documents.blocks.values():
            citation = Citation(quote=text, block_id=block.block_id)
            if start in " ".join(block.text.split()) and not CitationCheck()(citation, documents=self.documents):
                return citation
        return None

    def answer(self, id: str) -> TextAnswer:
        """It quotes every labelled clause, and answers with the first one's opening words."""
        citations = self.clauses.get(id, [])
        words = " ".join(citations[0].quote.split()[:_ANSWER_WORDS]) if citations else None
        return TextAnswer(found=bool(citations), citations=citations, answer=words)


def checking(contracts: list[Contract]) -> list[tuple[str, str]]:
    """Each clause is restated in other words around the same figures, and then with one digit changed."""
    dice, times, alarms, changed, dates = random.Random(0), [], 0, [], []
    for contract in contracts:

        def faults(answer: str, citation: Citation, contract: Contract = contract) -> list:
            reply = TextAnswer(found=True, citations=[citation], answer=answer)
            return ClaimCheck()(reply, documents=contract.documents)

        for id, citations in contract.clauses.items():
            for citation in citations:
                restated = "In short: " + " ".join(citation.quote.split())
                started = time.process_time()
                alarms += bool(faults(restated, citation))
                times.append(1000 * (time.process_time() - started))
                if amounts := list(re.finditer(r"(?<=\$)\d|\d(?=\)? ?(?:%|days|months|years))", restated)):
                    place = dice.choice(amounts).start()
                    digit = dice.choice([digit for digit in "123456789" if digit != restated[place]])
                    changed.append(bool(faults(restated[:place] + digit + restated[place + 1 :], citation)))
                if id == "agreement_date" and (day := _iso(citation.quote)):
                    dates.append(not faults(day, citation))
    return [
        ("Labelled clauses", str(len(times))),
        ("CPU an answer, ms: mean and 95th percentile", f"{fmean(times):.2f} and {quantiles(times, n=20)[-1]:.2f}"),
        ("Restated clauses that were doubted", str(alarms)),
        ("Amounts, shares and periods with one digit changed that were doubted", f"{sum(changed)} of {len(changed)}"),
        ("Agreement dates that were confirmed in ISO form", f"{sum(dates)} of {len(dates)}"),
    ]


def _iso(text: str) -> str | None:
    """None where the contract leaves part of the date blank."""
    first, second = (parse(text, fuzzy=True, default=datetime(year, month, month)) for year, month in [(1, 1), (2, 2)])
    return first.date().isoformat() if first == second else None


def searching(contracts: list[Contract], questions: dict[str, str]) -> list[tuple[str, str]]:
    clauses, by_question = [], []
    for contract in contracts:
        for id, citations in contract.clauses.items():
            closest = {block.block_id for block in PassageSearch.of(contract.documents).closest(questions[id])}
            hits = [
                any(span.block in closest for span in CitationCheck().locate(each, documents=contract.documents)["$"])
                for each in citations
            ]
            clauses += hits
            by_question += [any(hits)] if hits else []
    return [
        ("Questions with a labelled clause among the five closest passages", _share(by_question)),
        ("Labelled clauses among the five closest passages", _share(clauses)),
    ]


def _share(hits: list[bool]) -> str:
    return f"{sum(hits)} of {len(hits)} ({fmean(hits):.0%})"


def bill(contract: Contract, questions: dict[str, str], second_look: str) -> float:
    def respond(request):
        asked = [id for id, question in questions.items() if request.tails[0].startswith(question)]
        return request.reply(contract.answer(asked[0]).model_dump() if asked else request.answer())

    checklist = Checklist([Question(text, id) for id, text in questions.items()], second_look=second_look)
    with Simulator() as simulator:
        simulator.respond = respond
        asyncio.run(checklist.run(simulator.model(), [contract.path]))
        return simulator.bill.cost


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.claims", description=__doc__)
    parser.add_argument("--data", required=True, type=workload.cuad_folder, metavar="CUAD_FOLDER")
    data = parser.parse_args().data
    contracts, questions = list(map(Contract, sorted(data.glob("*.txt")))), workload.questions(data)
    print_table(["Measure", "Result"], checking(contracts) + searching(contracts, questions))
    bills = {
        each.path.stem[:2]: [bill(each, questions, look) for look in ("off", "found", "all")] for each in contracts
    }
    bills["All seven"] = [sum(column) for column in zip(*bills.values(), strict=True)]
    print_table(
        ["Contract", "Without a second look", "`found` adds", "`all` adds"],
        [
            (name, f"${off:.3f}", f"{found / off - 1:.1%}", f"{every / off - 1:.1%}")
            for name, (off, found, every) in bills.items()
        ],
    )


if __name__ == "__main__":
    main()
