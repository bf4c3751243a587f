"""An event loop whose clock jumps to the next timer, so that a test of long waits takes no time."""

import asyncio
import functools
import selectors


class _JumpingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task is waiting, and no timer is set"
        self.now += timeout
        return super().select(0)


class _VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._clock = _JumpingSelector()
        super().__init__(self._clock)

    def time(self):
        return self._clock.now


def in_virtual_time(test):
    """Runs an async test that does no real I/O, and fails it if it leaves a task behind."""

    async def checked(*args, **kwargs):
        await test(*args, **kwargs)
        assert not other_tasks()

    @functools.wraps(test)
    def run(*args, **kwargs):
        with asyncio.Runner(loop_factory=_VirtualLoop) as runner:
            runner.run(checked(*args, **kwargs))

    return run


def now():
    return asyncio.get_running_loop().time()


def other_tasks():
    return asyncio.all_tasks() - {asyncio.current_task()}


def taking(seconds, respond=lambda call: None):
    """A `Script` reply that takes so long. Its `starts` lists when each call began."""

    async def slow(call):
        slow.starts.append(now())
        await asyncio.sleep(seconds)
        return respond(call)

    slow.starts = []
    return slow


def skip_ahead(loop, seconds):
    """Move a real loop's clock on, from any thread. A timeout then passes at an event, and not after a wait."""

    def skip():
        clock = loop.time
        loop.time = lambda: clock() + seconds

    loop.call_soon_threadsafe(skip)
