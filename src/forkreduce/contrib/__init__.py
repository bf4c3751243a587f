"""Adapters for other systems. Each needs its own extra."""
