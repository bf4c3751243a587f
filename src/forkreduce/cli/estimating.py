"""`forkreduce estimate`."""

from __future__ import annotations

from collections.abc import Iterator

from .. import Estimate
from .job import NO_PRICE, Job, in_option_terms
from .models import model_for
from .terminal import complain, point_out_amendments, say, show_figures


def show_estimate(job: Job) -> bool:
    """Whether the run is expected to stay within `--max-cost`."""
    checklist = job.checklist()
    files = checklist.find_documents(job.paths, group=job.group)
    model = model_for(job.model, job.base_url, will_call=False)
    with in_option_terms():
        corpus = checklist.corpus(model, files, **job.options())
        estimate = corpus.estimate(checklist.recipe)
    job.warn_if_offline()
    show_figures([("Documents", f"{len(corpus.names):,}"), *_sizes(estimate), *_costs(estimate)])
    say(f"Assumes: {'; '.join(estimate.assumptions)}.", "dim")
    point_out_amendments(files.amendments)
    if estimate.cost is None:
        complain(NO_PRICE)
    if estimate.exceeds:
        complain("That is more than --max-cost, so the run would stop early.")
    return not estimate.exceeds


def _sizes(estimate: Estimate) -> Iterator[tuple[str, str]]:
    yield "Calls", f"{estimate.calls:,}"
    yield "Tokens in", f"{estimate.input_tokens:,} ({estimate.cache_hit_tokens:,} from the cache)"
    yield "Tokens out", f"{estimate.output_tokens:,}"


def _costs(estimate: Estimate) -> Iterator[tuple[str, str]]:
    if (cost := estimate.cost) is None:
        return
    yield "Cost", _dollars(cost)
    if estimate.cost_without_cache:
        yield "Without caching", _dollars(estimate.cost_without_cache)
    if (saving := estimate.packing_saves or 0) > 0:
        if estimate.pack > 1:
            yield f"Without --pack {estimate.pack}", _dollars(cost + saving)
        else:
            yield "With --pack 8", f"{_dollars(cost - saving)} (saves {_dollars(saving)}; can change answers)"


def _dollars(amount: float) -> str:
    return f"${amount:,.{2 if amount >= 1 else 4}f}"
