"""How many calls a second one run's row of limits in PostgreSQL can admit, as processes compete for it.

No model is called: each call is admitted, takes 50 ms, and is settled. It needs `initdb` on PATH.
"""

import asyncio
import multiprocessing
import statistics
import time
from uuid import uuid4

from forkreduce import Budget, Limits, Policy
from forkreduce.calls.ledger import Hold, Outcome, SharedLedger, Spend
from forkreduce.stores import open_store
from tests.servers import postgres_programs, running_postgres

from .tables import print_table

SECONDS = 5
CALL_SECONDS = 0.05
IN_FLIGHT = 64


async def calls_of_one_process(url: str, start: float, tasks: int) -> list[float]:
    """How long each call waited to be admitted."""
    policy = Policy(concurrency=IN_FLIGHT, budget=Budget(max_cost=1e9))
    limits, waits = Limits(policy, shared=SharedLedger(open_store(url), "limits")), []

    async def keep_calling() -> None:
        while (asked := time.time()) < start + SECONDS:
            hold = Hold(uuid4().hex[:16], Spend(1, 20_000, 4096, 0.1), is_paced=True)
            await limits.acquire(hold, ())
            waits.append(time.time() - asked)
            await asyncio.sleep(CALL_SECONDS)
            limits.release(Outcome(hold.id, Spend(1, 15_000, 100, 0.01), got_reply=True))

    await asyncio.sleep(start - time.time())
    await asyncio.gather(*(keep_calling() for _ in range(tasks)))
    await limits.flush()
    return waits


def work(*arguments) -> list[float]:
    return asyncio.run(calls_of_one_process(*arguments))


def measure(url: str, processes: int) -> list[str]:
    ledger = SharedLedger(open_store(url), "limits")
    asyncio.run(ledger.create())
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        each = pool.starmap(work, [(url, time.time() + 2, IN_FLIGHT // processes)] * processes, chunksize=1)
    waits = [wait for own in each for wait in own]
    if asyncio.run(ledger.update(lambda state, _: state.spent.requests)) != len(waits):
        raise SystemExit("The ledger miscounted its calls.")
    percentiles = statistics.quantiles(waits, n=100)
    return [str(processes), f"{len(waits) / SECONDS:,.0f}", *(f"{percentiles[p - 1] * 1000:.0f}" for p in (50, 99))]


def main() -> None:
    with running_postgres(postgres_programs()) as postgres:
        rows = [measure(postgres.new_database(), processes) for processes in (1, 2, 8, 16)]
    print_table(["Processes", "Calls a second", "Median wait, ms", "99th percentile, ms"], rows)


if __name__ == "__main__":
    main()
