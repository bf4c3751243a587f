"""When to send: warm-up, slots, retries, the budget and stores.

Apart from the stores, this runs inside Temporal workflows too. So it takes time from the event loop, uses no
randomness, and keeps nothing that is bound to one loop.
"""
