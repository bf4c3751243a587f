"""What the page's tests share."""

from concurrent.futures import ThreadPoolExecutor


def ran(run, *arguments, **options):
    """Playwright keeps an event loop running in this thread, so a review is run in another."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(run, *arguments, **options).result()
