"""Score a model's answers to CUAD's 41 questions against the data set's labels, with or without packing.

Only verified quotes count. Overlap is the Jaccard index of the words in a labelled span and in the nearest quote.
A false "not found" is an answer that quotes nothing, where the labels have a clause. A question that failed, or whose
quotes all failed their check, is counted apart, and its labelled spans score 0.
"""

import argparse
import json
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from pydantic import BaseModel, Field

from forkreduce import Budget, Citation, CitationCheck, CitationRepair, Corpus, ForkReduceError, Policy, Price, Query
from forkreduce.testing import KeywordModel

from . import workload
from .tables import print_table

OFFLINE = "offline"
INSTRUCTIONS = "Answer from the contract alone. Quote each relevant clause exactly, and nothing if there is none."
_MATCH = 0.5


class Clauses(BaseModel):
    citations: list[Citation] = Field(description="The passages that answer the question. Empty if there are none.")


@dataclass
class Score:
    labelled: int = 0
    unlabelled: int = 0
    false_not_found: int = 0
    false_found: int = 0
    unanswered: int = 0
    label_overlaps: list[float] = field(default_factory=list)
    quote_overlaps: list[float] = field(default_factory=list)

    def add(self, labels: list[str], quotes: list[str] | None) -> None:
        """`quotes` is None for a question with no usable answer."""
        self.labelled += bool(labels)
        self.unlabelled += not labels
        self.unanswered += quotes is None
        self.false_not_found += bool(labels) and quotes == []
        self.false_found += bool(quotes) and not labels
        self.label_overlaps += [best_overlap(label, quotes or []) for label in labels]
        self.quote_overlaps += [best_overlap(quote, labels) for quote in quotes or []]

    def rows(self) -> list[tuple[str, str]]:
        return [
            ("Mean overlap of a labelled span", f"{fmean(self.label_overlaps or [0]):.3f}"),
            (f"Labelled spans that a quote overlaps by {_MATCH} or more", _matched(self.label_overlaps)),
            (f"Quotes that overlap a labelled span by {_MATCH} or more", _matched(self.quote_overlaps)),
            ('False "not found"', f"{self.false_not_found} of {self.labelled}"),
            ("Quoted where the labels have no clause", f"{self.false_found} of {self.unlabelled}"),
            ("No usable answer", f"{self.unanswered} of {self.labelled + self.unlabelled}"),
        ]


def _matched(overlaps: list[float]) -> str:
    return f"{sum(overlap >= _MATCH for overlap in overlaps)} of {len(overlaps)}"


def best_overlap(text: str, others: list[str]) -> float:
    words = _words(text)
    return max((len(words & other) / (len(words | other) or 1) for other in map(_words, others)), default=0.0)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def verified_quotes(answer) -> list[str] | None:
    if answer is None or answer.output is None:
        return None
    quotes = [" ".join(span.text for span in spans) for spans in answer.spans.values()]
    return quotes if quotes or answer.status == "ok" else None


def score(result, labels: dict[str, dict[str, list[str]]]) -> Score:
    total = Score()
    for document, by_question in zip(result.documents.values(), labels.values(), strict=True):
        answers = document.result.answers if document.result else {}
        for id, spans in by_question.items():
            total.add(spans, verified_quotes(answers.get(id)))
    return total


def run(paths: list[Path], options: argparse.Namespace):
    budget = None if options.model == OFFLINE else Budget(max_cost=options.max_cost)
    corpus = Corpus(
        KeywordModel() if options.model == OFFLINE else options.model,
        paths,
        outputs=[Clauses],
        instructions=INSTRUCTIONS,
        pack=options.pack,
        store=options.store,
        model_settings={"max_tokens": options.max_tokens},
        policy=Policy(budget=budget, price=options.price and Price(*options.price)),
    )
    queries = [Query(question, Clauses, id) for id, question in workload.questions(options.data).items()]
    return corpus.run_sync(lambda session: session.map(queries).check(CitationCheck(), repair=CitationRepair()))


def _options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("--data", required=True, type=workload.cuad_folder, metavar="CUAD_FOLDER")
    parser.add_argument("--model", required=True, help=f"a Pydantic AI model string, or {OFFLINE} for KeywordModel")
    parser.add_argument("--pack", type=int, default=1)
    parser.add_argument("--max-cost", type=float, metavar="DOLLARS", help="for the whole run; one call can pass it")
    parser.add_argument("--max-tokens", type=int, default=8000, help="for one reply")
    parser.add_argument("--price", type=float, nargs=2, metavar=("IN", "OUT"), help="dollars for a million tokens")
    parser.add_argument("--store", type=Path, help="keep paid replies in this file, and replay them on a rerun")
    parser.add_argument("--contracts", default="*", metavar="PATTERN", help="such as '06-*'")
    options = parser.parse_args(arguments)
    if options.model != OFFLINE and options.max_cost is None:
        parser.error(f"--max-cost is required with any model but {OFFLINE}")
    return options


def main(arguments: list[str] | None = None) -> None:
    options = _options(arguments)
    paths = [path for path in sorted(options.data.glob("*.txt")) if path.match(options.contracts)]
    if not paths:
        sys.exit(f"No contract in {options.data} matches {options.contracts}")
    try:
        labels = {path.name: json.loads(path.with_suffix(".labels.json").read_bytes()) for path in paths}
        result = run(paths, options)
    except (ForkReduceError, OSError, ValueError) as error:
        sys.exit(str(error))
    cost = "unknown" if result.usage.cost is None else f"${result.usage.cost:.3f}"
    rows = [("Contracts", len(paths)), *score(result, labels).rows(), ("Calls", result.usage.requests), ("Cost", cost)]
    print_table(["Measure", f"{result.model_name}, pack={options.pack}"], rows)
    failures = [
        *result.failures.values(),
        *(f for d in result.documents.values() if d.result for f in d.result.failures),
    ]
    if failures:
        sys.exit(f"The scores are incomplete. {failures[0].message}")


if __name__ == "__main__":
    main()
