"""`forkreduce estimate`."""

from __future__ import annotations

from collections.abc import Iterator

from .. import Estimate
from ..core.estimate import USUAL_PACK, dollars
from .inputs import files_to_read
from .job import NO_PRICE, Job, in_option_terms
from .models import model_for
from .terminal import complain, say, show_figures


def show_estimate(job: Job) -> bool:
    """Whether the run is expected to stay within `--max-cost`."""
    recipe, files = job.recipe(), files_to_read(job.paths, job.questions)
    corpus = job.corpus(model_for(job.model, job.base_url, will_call=False), files)
    with in_option_terms():
        estimate = corpus.estimate(recipe)
    job.warn_if_offline()
    show_figures([("Documents", f"{len(corpus.names):,}"), *_sizes(estimate), *_costs(estimate)])
    say(f"Assumes: {'; '.join(estimate.assumptions)}.", "dim")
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
    yield "Cost", dollars(cost)
    if estimate.cost_without_cache:
        yield "Without caching", dollars(estimate.cost_without_cache)
    if (saving := estimate.packing_saves or 0) > 0:
        if estimate.pack > 1:
            yield f"Without --pack {estimate.pack}", dollars(cost + saving)
        else:
            yield f"With --pack {USUAL_PACK}", f"{dollars(cost - saving)} (saves {dollars(saving)}; can change answers)"
