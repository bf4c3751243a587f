"""The provider behind an HTTP server on loopback, in a thread of its own."""

from __future__ import annotations

import asyncio
import socket
import threading
from dataclasses import asdict
from functools import partial
from typing import Self

from aiohttp import web
from pydantic_ai.models import Model

from .apis import ROUTES
from .batches import BatchRoutes
from .clients import model_at
from .exchange import Api, Cache
from .provider import Provider

_BACKLOG = 4096
_LARGEST_UPLOAD = 200_000_000


class Simulator(Provider):
    """Serves for the length of a `with` block. The package's docstring shows its use."""

    def __enter__(self) -> Self:
        listener = socket.create_server(("127.0.0.1", 0), backlog=_BACKLOG)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._loop = asyncio.new_event_loop()
        self._stop = asyncio.Event()
        self._thread = threading.Thread(target=self._run, args=[listener], name="simulator", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
        if self.errors:
            raise self.errors[0]

    def model(self, cache: Cache = "markers", *, name: str | None = None, api: Api | None = None) -> Model:
        return model_at(self.url, cache, name=name, api=api)

    def _run(self, listener: socket.socket) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._listen(listener))

    async def _listen(self, listener: socket.socket) -> None:
        app = web.Application(client_max_size=_LARGEST_UPLOAD)
        app.add_routes(BatchRoutes(self).routes())
        app.add_routes([web.post(path, partial(self.handle, api)) for path, api in ROUTES.items()])
        app.add_routes([web.get("/bill", self._bill), web.post("/reset", self._reset)])
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01)
        await runner.setup()
        await web.SockSite(runner, listener, backlog=_BACKLOG).start()
        await self._stop.wait()
        await runner.cleanup()

    async def _bill(self, _: web.Request) -> web.Response:
        counts = {"received": len(self.requests), "in_flight": self.in_flight, "peak_in_flight": self.peak_in_flight}
        return web.json_response({**asdict(self.bill), "cache_hit_rate": self.bill.cache_hit_rate, **counts})

    async def _reset(self, http: web.Request) -> web.Response:
        self.reset()
        return await self._bill(http)
