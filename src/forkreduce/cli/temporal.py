"""`forkreduce worker`, and `forkreduce run --temporal`."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from .. import ForkReduceError, Plan, Session
from ..contrib.temporal import ForkReducePlugin, RunHandle, records, start_run
from ..contrib.temporal.connection import SERVER_ERRORS, connect, working
from ..core.estimate import cost_text
from ..core.prefix import digest
from ..session.progress import Progress
from ..testing import KeywordModel
from . import outputs
from .inputs import files_to_read
from .job import NOT_AN_LLM, Job, Settings, in_option_terms
from .models import model_for
from .recipe import OUTPUTS, review
from .running import Result, publish, stopping
from .terminal import complain, say

_RECIPE = "review"
_FIXED = ("model", "base_url", "price", "concurrency", "pack", "warmup", "context_limit", "max_tokens")
"""The options that are the workers' to choose. A run that names one must agree with them."""
_POLL_SECONDS = 2.0
_GRACE = timedelta(minutes=2)


@dataclass(frozen=True)
class Site:
    address: str
    task_queue: str
    store: str


def _review(session: Session, questions: Sequence[dict[str, Any]], expects: object) -> Plan[Any, Any]:
    return review(session, questions)


class _ReviewPlugin(ForkReducePlugin):
    def __init__(self, settings: Settings, store: str) -> None:
        model = model_for(settings.model, settings.base_url)
        super().__init__(model, recipes={_RECIPE: _review}, outputs=OUTPUTS, **settings.options(store))
        self._settings = replace(settings, max_tokens=settings.longest_reply())

    def _admit(self, job: records.Job) -> None:
        super()._admit(job)
        for name, expected in job.arguments["expects"].items():
            if digest(value := getattr(self._settings, name)) != expected:
                theirs = "none" if value is None else "another" if name == "base_url" else value
                option = f"--{name.replace('_', '-')}"
                raise ForkReduceError(f"The workers fix {option}, and have {theirs}. Leave it out, or restart them.")


def serve(settings: Settings, site: Site) -> None:
    with in_option_terms():
        plugin = _ReviewPlugin(settings, site.store)
    settings.warn_if_offline()
    asyncio.run(_serve(plugin, site))


async def _serve(plugin: ForkReducePlugin, site: Site) -> None:
    stop = asyncio.Event()
    async with working(await connect(site.address), site.task_queue, plugin, _GRACE):
        with stopping(stop.set):
            say(f"Working on the task queue {site.task_queue}. Ctrl-C stops, once the calls in flight are done.")
            await stop.wait()


def run_on_workers(job: Job, given: Sequence[str], out: Path, site: Site) -> tuple[bool, bool]:
    """Whether the review is complete, and whether it was interrupted."""
    # Digests, as a URL can hold a password.
    expects = {name: digest(getattr(job, name)) for name in _FIXED if name in given}
    arguments, files = {"questions": job.checklist(), "expects": expects}, files_to_read(job.paths, job.questions, out)
    job.budget()
    outputs.claim(out)
    try:
        with in_option_terms():
            result, was_interrupted = asyncio.run(_run(job, arguments, files, site))
    except SERVER_ERRORS as error:
        raise ForkReduceError(f"Temporal at {site.address} failed. {error}") from error
    if result.model_name == KeywordModel().model_name:
        complain(NOT_AN_LLM)
    publish(result, out)
    return result.complete, was_interrupted


async def _run(job: Job, arguments: dict[str, Any], files: list[Path], site: Site) -> tuple[Result, bool]:
    handle, stop = await _start(job, arguments, files, site), asyncio.Event()

    async def cancel() -> None:
        await stop.wait()
        await handle.cancel()

    with stopping(stop.set) as signals, _Line() as line:
        helpers = [asyncio.ensure_future(helper) for helper in (cancel(), line.follow(handle))]
        try:
            result = await handle.result()
        finally:
            for helper in helpers:
                helper.cancel()
    return result, bool(signals)


async def _start(job: Job, arguments: dict[str, Any], files: list[Path], site: Site) -> RunHandle[Result]:
    """The same command has the same id. So if it lost its connection, it finds its run and does not start a second."""
    client = await connect(site.address)
    stamps = [[str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns] for file in files if file.exists()]
    same = [socket.gethostname(), site.task_queue, stamps, arguments["questions"], job.instructions, job.partial]
    run_id = f"forkreduce-{digest([*same, job.max_cost])[:24]}"
    try:
        return await start_run(
            client,
            _RECIPE,
            corpus=files,
            store=site.store,
            outputs=OUTPUTS,
            arguments=arguments,
            instructions=job.instructions.strip(),
            budget=job.budget(),
            partial=job.partial,
            task_queue=site.task_queue,
            id=run_id,
        )
    except ForkReduceError as error:
        if error.code != "run_exists":
            raise
    complain(f"This review is already under way, as {run_id}. Waiting for it.")
    return RunHandle(client, run_id, store=site.store, outputs=OUTPUTS)


class _Line(Progress):
    _text = ""

    def __str__(self) -> str:
        return self._text

    async def follow(self, handle: RunHandle[Result]) -> None:
        while True:
            with suppress(*SERVER_ERRORS):  # No worker is free to answer.
                now = await handle.progress()
                cost = cost_text(now.cost)
                self._text = f"{now.documents_done}/{now.documents} documents done, {now.answers_done} answers, {cost}"
                self._draw_soon()
            await asyncio.sleep(_POLL_SECONDS)
