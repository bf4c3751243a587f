"""What to ask next. Plain asyncio with no clock, randomness or I/O, so that it also runs in a Temporal workflow."""
