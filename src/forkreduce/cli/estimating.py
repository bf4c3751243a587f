"""`forkreduce estimate`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from .. import Estimate, Options
from ..report import OutputFolder
from .job import NO_PRICE, Job, in_option_terms
from .models import model_for
from .terminal import complain, point_out_amendments, say, show_figures


def show_estimate(job: Job, out: Path, store: str | None) -> bool:
    """Whether the run is expected to stay within `--max-cost`."""
    checklist, folder = job.checklist(), OutputFolder(out)
    files = checklist.find_documents(job.paths, folder.path, group=job.group)
    model, options = model_for(job.model, job.base_url, will_call=False), job.options()
    if store or folder.store.exists():
        options["store"] = store or folder.store
    with in_option_terms():
        (given, estimate), *others = checklist.estimate(model, files, **options)
    job.warn_if_offline()
    show_figures(
        [("Documents", f"{len(files.names):,}"), *_sizes(estimate), *_costs(estimate), ("Time", _time(estimate, given))]
    )
    if estimate.cost:
        say("Other ways to run it. Packing can change the answers.", "bold")
        for way, other in others:
            say(f"  {_options_of(way):<32}{_dollars(other.cost or 0):<12}{_time(other, way)}")
    say(f"Assumes: {'; '.join(estimate.assumptions)}.", "dim")
    point_out_amendments(files.amendments)
    if estimate.cost is None:
        complain(NO_PRICE)
    if estimate.exceeds:
        complain("That is more than --max-cost, so the run would stop early.")
    return not estimate.exceeds


def _sizes(estimate: Estimate) -> Iterator[tuple[str, str]]:
    yield "Calls", f"{estimate.calls:,}"
    if estimate.stored:
        yield "Stored answers", f"{estimate.stored:,}, which cost nothing"
    yield "Tokens in", f"{estimate.input_tokens:,} ({estimate.cache_hit_tokens:,} from the cache)"
    yield "Tokens out", f"{estimate.output_tokens:,}"


def _costs(estimate: Estimate) -> Iterator[tuple[str, str]]:
    if estimate.cost is not None:
        yield "Cost", _dollars(estimate.cost)
    if estimate.cost_without_cache:
        yield "Without caching", _dollars(estimate.cost_without_cache)


def _options_of(way: Options) -> str:
    options = [f"--{name} {value}" for name, value in way.items() if value not in ("live", 1)]
    return " ".join(options) or "The defaults"


def _time(estimate: Estimate, way: Options) -> str:
    if estimate.seconds is None:
        return "minutes, or longer when the provider is busy" if way["delivery"] == "flex" else "hours, or up to days"
    if estimate.seconds < 100:
        return f"about {estimate.seconds:.0f} s"
    return f"about {estimate.seconds / 60:,.0f} min"


def _dollars(amount: float) -> str:
    return f"${amount:,.{2 if amount >= 1 else 4}f}"
