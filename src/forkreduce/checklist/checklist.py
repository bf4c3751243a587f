"""`Checklist`: the review that the command runs, as a library call."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict, Unpack, get_args

from pydantic_ai.models import Model

from ..calls.models import context_window, members, resolve_model
from ..calls.packing import ANSWER_TOKENS, Pack, reasons, require_pack
from ..calls.prefix import digest
from ..corpus import Corpus
from ..files.entries import DocumentList
from ..files.folders import Grouping, Paths
from ..plan.plan import Plan
from ..results.corpus import CorpusResult
from ..results.marks import Mark
from ..session import Options, Session
from ..types.errors import require_argument
from ..types.estimate import Estimate
from ..types.policy import Policy
from ..types.text import counted
from .conditions import conditions_of
from .corrections import bearing_on_summary
from .estimating import MEAN_ANSWER_TOKENS, estimate_ways
from .inputs import documents_at
from .questions import MAX_QUESTIONS, OUTPUTS, Answer, ListAnswer, Question, Summary, with_ids
from .reading import read_checklist
from .review import ACROSS, INSTRUCTIONS, SecondLookAt, SummaryOf, review_plan

_MAX_TOKENS = 4096
_MAX_TOKENS_WITH_REASONING = 25_000
"""What OpenAI advises. Reasoning counts against the limit, and can use it up before any answer."""
_MAX_TOKENS_FOR_PACKS = 16_000
"""It holds 45 answers. Budgets reserve by the limit, so it is no higher than a usual checklist needs."""
_LONG_REPLIES = re.compile(r"gpt-(4o(?!-2024-05)|4\.1|[5-9])|gemini-(2\.5|[3-9])")


class _Across(TypedDict, total=False):
    reduce: type[Summary]
    reduce_instructions: str


class Checklist:
    """Questions to answer from each of many documents, with verified quotes and a summary.

    Args:
        questions: `Question` objects, or plain strings.
        second_look: Which answers a `SecondLook` judges: those that were `"found"`, `"all"`, or none with `"off"`.
        summary: A summary of `"each"` document, one across `"all"` of them as well, or none with `"off"`.

    Attributes:
        outputs: The review's output types, for your own `Corpus` or session, and for loading a saved result.
        instructions: What the review tells the model.
        across: The arguments of `Corpus.run` that add the summary across documents, if it is wanted.
        marks: Those of `with_marks` that bear on the summary.
    """

    outputs = OUTPUTS
    instructions = INSTRUCTIONS

    def __init__(
        self, questions: Iterable[Question | str], *, second_look: SecondLookAt = "found", summary: SummaryOf = "each"
    ) -> None:
        require_argument(second_look in get_args(SecondLookAt), 'second_look must be "found", "all" or "off".')
        require_argument(summary in get_args(SummaryOf), 'summary must be "each", "all" or "off".')
        self.second_look = second_look
        self.summary = summary
        self.across = _Across(reduce=Summary, reduce_instructions=ACROSS) if summary == "all" else _Across()
        is_list = isinstance(questions, Iterable) and not isinstance(questions, str)
        require_argument(is_list, "questions must be a list. Checklist.load(path) reads a file.")
        listed = [each if isinstance(each, Question) else Question(each) for each in questions]
        require_argument(0 < len(listed) <= MAX_QUESTIONS, f"A checklist must have 1 to {MAX_QUESTIONS:,} questions.")
        self.questions = tuple(with_ids(listed))
        self._conditions = conditions_of(self.questions)
        self.marks: tuple[Mark, ...] = ()
        self._path: Path | None = None

    def __repr__(self) -> str:
        return f"Checklist({counted(len(self.questions), 'question')})"

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, second_look: SecondLookAt = "found", summary: SummaryOf = "each"
    ) -> Checklist:
        """Read a text, CSV, XLSX or JSON file. A fault raises `ForkReduceError`, naming its place and its cause."""
        require_argument(isinstance(path, str | os.PathLike), "Checklist.load takes the path of a file.")
        path = Path(path).expanduser()
        checklist = cls(read_checklist(path), second_look=second_look, summary=summary)
        checklist._path = path
        return checklist

    def with_marks(self, marks: Iterable[Mark], documents: DocumentList | None = None) -> Checklist:
        """A copy whose summaries and conditions use a reviewer's corrections, unless they are stale.

        Given the run's `documents`, a correction also follows a file that was renamed.
        """
        checklist = copy(self)
        checklist.marks = bearing_on_summary(marks, None if documents is None else set(documents.names))
        return checklist

    def recipe(self, session: Session) -> Plan[Answer | ListAnswer, Summary | None]:
        """The review's plan on a session that was built with `outputs` and `instructions`."""
        plan = review_plan(session, self.questions, self._conditions, self.second_look, self.summary, self.marks)
        fingerprint = digest(repr([self.questions, self.second_look, self.summary, self.marks]))
        return replace(plan, steps=replace(plan.steps, fingerprint=fingerprint))

    async def run(
        self,
        model: Model | str,
        paths: Paths,
        *,
        progress: bool = False,
        **options: Unpack[Options],
    ) -> CorpusResult[Answer | ListAnswer, Summary | None, Summary]:
        """Review each document, as `forkreduce run` does. What cannot be read is reported, and the rest is reviewed.

        Args:
            model: A Pydantic AI model, or a model string.
            paths: A file, a folder or a Document, or a list of those. A mapping gives families, as for `Corpus`.
            progress: Show a progress line.
            options: The other options of `build`. Your `instructions` follow the review's own.
        """
        return await self.corpus(model, paths, **options).run(self.recipe, progress=progress, **self.across)

    def estimate(self, model: Model | str, paths: Paths, **options: Unpack[Options]) -> list[tuple[Options, Estimate]]:
        """Dollars and time for the review as these options give it, and then for each other `delivery` and `pack`.

        Each estimate comes with those two options. No model call is made.
        """
        documents, model = self.find_documents(paths), resolve_model(model)

        def estimate(options: Options) -> Estimate:
            corpus = self.corpus(model, documents, **options)
            return corpus.estimate(self.recipe, reduce=self.across.get("reduce"), answer_tokens=MEAN_ANSWER_TOKENS)

        return estimate_ways(estimate, options)

    def corpus(self, model: Model | str, paths: Paths, **options: Unpack[Options]) -> Corpus:
        """The corpus that `run` uses. Pass `recipe` to its `estimate`, `stream` or `run_sync`."""
        documents = self.find_documents(paths)
        model = resolve_model(model)
        return Corpus(model, documents, outputs=self.outputs, partial=True, **self.options(model, **options))

    def find_documents(
        self, paths: Paths, out: str | os.PathLike[str] | None = None, *, group: Grouping | None = None
    ) -> DocumentList:
        """The documents at these paths. In a folder, data files, the checklist and the folder `out` are passed over.

        With `group="folders"`, each top folder or zip archive is one family, and a loose file stays a row of its own.
        """
        return documents_at(paths, self._path, None if out is None else Path(out).expanduser(), group)

    @classmethod
    def options(cls, model: Model | str, **options: Unpack[Options]) -> Options:
        """These options of `build` with the review's defaults filled in, as for a Temporal worker."""
        model = resolve_model(model)
        limits = options.get("limits")
        policy = options.get("policy") or (limits.policy if limits else Policy())
        own = options.get("instructions", "")
        require_argument(isinstance(own, str), "instructions must be text.")
        require_argument(isinstance(policy, Policy), "policy must be a Policy.")
        pack = options.get("pack", 1)
        require_pack(pack)
        if not (options.get("policy") or limits or options.get("executor")):
            options["policy"] = Policy(concurrency="auto")
        # Always set, since calls overlap under a budget only with it.
        settings = {**(model.settings or {}), **(options.get("model_settings") or {})}
        max_tokens = settings.get("max_tokens") or _default_max_tokens(model, settings, policy, pack)
        # A server may cut a long prompt without saying so, and so its window must be known. A stand-in has none.
        has_window = policy.context_limit or any(member.base_url for member in members(model))
        return {
            "oversize": "split" if has_window else "warn",
            "short_quotes": True,
            "warmup": "auto",
            **options,
            "instructions": f"{cls.instructions}\n\n{own}".strip(),
            "model_settings": {"max_tokens": max_tokens, **(options.get("model_settings") or {})},
        }


def _default_max_tokens(model: Model, settings: Mapping[str, object], policy: Policy, pack: Pack) -> int:
    """Room for one answer, or for a pack of them. It is at most a quarter of the window."""
    window = policy.context_limit or context_window(model)
    for_pack = 0
    if pack != 1 and all(map(_takes_long_replies, members(model))):
        for_pack = _MAX_TOKENS_FOR_PACKS if pack == "all" else min(_MAX_TOKENS_FOR_PACKS, pack * ANSWER_TOKENS)
    if reasons(model, settings):
        # Half of the limit is left for reasoning.
        limit = max(_MAX_TOKENS_WITH_REASONING, 2 * for_pack)
        return min(limit, (window or 0) // 4 or limit)
    limit = min(_MAX_TOKENS, (policy.context_limit or 0) // 4 or _MAX_TOKENS)
    # More than an eighth of the window would leave less of it for the documents.
    return max(limit, min(for_pack, (window or 0) // 8))


def _takes_long_replies(model: Model) -> bool:
    """A provider refuses a limit above the model's own, and Pydantic AI lists that only for Claude."""
    profile: Mapping[str, Any] = model.profile
    if listed := profile.get("anthropic_max_output_tokens"):
        return bool(listed >= 2 * _MAX_TOKENS_FOR_PACKS)
    return bool(_LONG_REPLIES.search(model.model_name))
