"""`forkreduce run`."""

from __future__ import annotations

import asyncio
from pathlib import Path

from .. import Corpus, CorpusResult
from ..checklist import Checklist
from ..report import OutputFolder
from .closing import publish
from .job import Job, in_option_terms
from .models import model_for
from .signals import WAITING, on_signals
from .terminal import complain


def run_job(job: Job, out: Path, store: str | None) -> tuple[bool, bool]:
    """Whether the review is complete, and whether it was interrupted."""
    checklist, folder = job.checklist(), OutputFolder(out)
    files = checklist.find_documents(job.paths, folder.path, group=job.group)
    model, options = model_for(job.model, job.base_url), job.options()
    with in_option_terms():
        checklist.corpus(model, files, **options)  # Bad options are refused before a folder is made.
    with folder.claim():
        folder.require_no_remote_run()
        checklist = checklist.with_marks(folder.marks(), files)
        options["store"] = store or folder.store
        with in_option_terms():
            corpus = checklist.corpus(model, files, **options)
        job.warn_if_offline()
        result, was_interrupted = asyncio.run(_run(corpus, checklist))
        publish(result, folder)
    return result.complete, was_interrupted


async def _run(corpus: Corpus, checklist: Checklist) -> tuple[CorpusResult, bool]:
    stream = corpus.stream(checklist.recipe, progress=True, **checklist.across)

    def stop_and_wait() -> None:
        stream.stop(wait=True)
        complain(WAITING)

    with on_signals(stop_and_wait, stream.stop) as signals:
        [result] = [event.result async for event in stream if event.kind == "corpus_finished"]
    return result, bool(signals)
