"""Options, help and exit codes. What is slow to import waits until a command runs."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from .. import ForkReduceError, __version__
from . import NEEDS_EXTRA
from .terminal import complain, showing_waits

COMPLETE, INCOMPLETE, BAD_USAGE, INTERRUPTED = 0, 1, 2, 130

Command = Callable[..., int]

_COUNT = click.IntRange(min=1)
_PATH = click.Path(path_type=Path, readable=False)


class _CountOr(click.ParamType[int | str]):
    """A number from 1 up, or one word."""

    name = "count"

    def __init__(self, word: str) -> None:
        self._word = word

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int | str:
        if value == self._word:
            return self._word
        if not str(value).isdecimal() or int(value) < 1:
            self.fail(f"{value} is not a number from 1 up, or {self._word}.", param, ctx)
        return int(value)


def _options(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


settings_options = _options(
    click.option(
        "--model",
        "-m",
        help='Such as anthropic:claude-sonnet-4-6. "offline" is a free keyword matcher, not an LLM.',
    ),
    click.option("--base-url", metavar="URL", help="The address of a gateway, or of your own server."),
    click.option(
        "--instructions",
        default="",
        show_default=False,
        help="What the model should know, such as which side you are on.",
    ),
    click.option("--max-cost", type=float, metavar="DOLLARS", help="Start no call once this run has spent so much."),
    click.option("--price", metavar="IN,OUT[,READ[,WRITE]]", help="Dollars per million tokens, for an unlisted model."),
    click.option(
        "--concurrency",
        type=_CountOr("auto"),
        metavar="N|auto",
        default="auto",
        help="The most calls in flight. auto widens from 8 to 64 while the cache hits.",
    ),
    click.option("--tokens-per-minute", type=_COUNT, metavar="N", help="Stay under this rate limit of your provider."),
    click.option(
        "--pack",
        type=_CountOr("all"),
        metavar="N|all",
        default=1,
        help="Questions in one call. Cheaper; can change answers.",
    ),
    click.option(
        "--warmup",
        type=click.Choice(["auto", "on", "first-token", "off"]),
        default="auto",
        help="Let one call fill the cache before the others go.",
    ),
    click.option(
        "--delivery",
        type=click.Choice(["live", "flex", "batch"]),
        default="live",
        help="Flex and batch cost half as much, and can take minutes or hours.",
    ),
    click.option(
        "--context-limit", type=_COUNT, metavar="TOKENS", help="The model's window. Larger documents are split."
    ),
    click.option(
        "--max-tokens",
        type=_COUNT,
        metavar="TOKENS",
        help="The longest reply, reasoning included.  "
        "[default: 4096, or 25,000 for a model that reasons; more for large packs]",
    ),
    click.option(
        "--reasoning",
        type=click.Choice(["off", "minimal", "low", "medium", "high", "xhigh", "max"]),
        help="How much the model reasons before it answers.  [default: the model's own]",
    ),
)
job_options = _options(
    click.argument("paths", metavar="FILE_OR_FOLDER...", nargs=-1, required=True, type=_PATH),
    click.option("--questions", "-q", required=True, type=_PATH, help="The checklist: .txt, .csv, .xlsx or .json."),
    settings_options,
    click.option(
        "--second-look",
        type=click.Choice(["found", "all", "off"]),
        default="found",
        help="The answers that a short second call judges from their passages.",
    ),
    click.option(
        "--group",
        type=click.Choice(["folders"]),
        help="Review each top folder or zip as one row, such as a contract with its amendments.",
    ),
    click.option(
        "--summary",
        type=click.Choice(["each", "all", "off"]),
        default="each",
        help="A summary of each document, one across all of them as well, or none.",
    ),
    click.option("--partial", is_flag=True, hidden=True, expose_value=False),
)
place_options = _options(
    click.option(
        "--out", "-o", type=_PATH, default="review", help="The folder for the page, the tables and the store."
    ),
    click.option(
        "--store", metavar="PATH_OR_URL", help="Where paid replies are kept.  [default: calls.db in that folder]"
    ),
)
queue_option = click.option("--task-queue", metavar="NAME", default="forkreduce", help="The workers' task queue.")


def _require(options: dict[str, Any], name: str) -> None:
    if options[name] is None:
        raise click.UsageError(f"Missing option '--{name}'.")


def _given() -> list[str]:
    """The options that were typed, as opposed to those that have their default."""
    context = click.get_current_context()
    return [name for name in context.params if context.get_parameter_source(name) != ParameterSource.DEFAULT]


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110})
@click.version_option(__version__, prog_name="forkreduce")
def forkreduce() -> None:
    """Answer a checklist from contracts and other documents, with verified quotes."""


@forkreduce.command()
@job_options
@place_options
@click.option("--temporal", metavar="HOST:PORT", help="Run on the workers of this server. It needs their --store.")
@queue_option
def run(out: Path, store: str | None, temporal: str | None, task_queue: str, **options: Any) -> int:
    """Review the documents, and write a page and tables.

    The same command resumes, and pays only for what is missing. The exit code is 0 if the review is complete, 1 if
    something needs attention, 2 for bad usage and 130 after Ctrl-C.
    """
    from .job import Job

    try:
        from .running import run_job
    except ImportError as error:
        raise ImportError(NEEDS_EXTRA) from error
    if temporal is None:
        _require(options, "model")
        if "task_queue" in _given():
            raise click.UsageError("--task-queue needs --temporal.")
        is_complete, was_interrupted = run_job(Job(**options), out, store)
    else:
        from .temporal import Cluster, run_on_workers

        if store is None:
            raise click.UsageError("--temporal needs --store, and the same one as the workers.")
        cluster = Cluster(temporal, task_queue, store)
        is_complete, was_interrupted = run_on_workers(Job(**options), _given(), out, cluster)
    if was_interrupted:
        return INTERRUPTED
    return COMPLETE if is_complete else INCOMPLETE


@forkreduce.command()
@click.option("--temporal", required=True, metavar="HOST:PORT", help="The Temporal server.")
@click.option("--store", required=True, metavar="PATH_OR_URL", help="The store that all workers and runs share.")
@queue_option
@settings_options
def worker(temporal: str, store: str, task_queue: str, **options: Any) -> int:
    """Do the work of `run --temporal`, until Ctrl-C. Start every worker of a task queue with the same options."""
    _require(options, "model")
    from .job import Settings
    from .temporal import Cluster, serve

    serve(Settings(**options), Cluster(temporal, task_queue, store))
    return COMPLETE


@forkreduce.command()
@job_options
@place_options
def estimate(out: Path, store: str | None, **options: Any) -> int:
    """Show the cost and the time of each way to run the review, less what is stored. No model is called."""
    _require(options, "model")
    from .estimating import show_estimate
    from .job import Job

    return COMPLETE if show_estimate(Job(**options), out, store) else INCOMPLETE


@forkreduce.command()
@click.argument("reviews", metavar="REVIEW [OTHER_REVIEW]", nargs=-1, required=True, type=_PATH)
@click.option("--labels", type=_PATH, help="A table of document, id and answer, to use in place of the marks.")
def score(reviews: tuple[Path, ...], labels: Path | None) -> int:
    """Measure a review's answers against its marks or your labels, or compare two runs. No model is called."""
    if len(reviews) > 2:
        raise click.UsageError("Give one review's folder, or two to compare.")
    from .scoring import show_score

    return COMPLETE if show_score(reviews, labels) else INCOMPLETE


@forkreduce.command("open")
@click.argument("folder", type=_PATH, default="review")
@click.option("--name", help="The reviewer's name, which is saved with each mark. The default is your login name.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="PORT", help="0 takes any free port.")
def open_(folder: Path, name: str | None, port: int) -> int:
    """Accept, correct or flag the answers of a review in your browser, until Ctrl-C."""
    try:
        from .opening import open_review
    except ImportError as error:
        raise ImportError(NEEDS_EXTRA) from error
    open_review(folder, name, port)
    return COMPLETE


def dispatch(arguments: Sequence[str] | None) -> int:
    try:
        with warnings.catch_warnings(), showing_waits():
            warnings.showwarning = lambda message, *_, **__: complain(str(message))
            return int(forkreduce.main(arguments, "forkreduce", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except click.ClickException as error:
        complain(error.format_message())
    except (ForkReduceError, ImportError, OSError) as error:
        complain(str(error))
    except (click.Abort, KeyboardInterrupt):
        complain("Interrupted.")
        return INTERRUPTED
    return BAD_USAGE
