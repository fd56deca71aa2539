"""The API on a socket of the test's own process, without the set-up and waits of a real start."""

import asyncio
import functools
import threading
from contextlib import contextmanager

import uvicorn

from everclass_core.settings import Settings
from everclass_serving.http.app import create_api
from everclass_serving.http.protocol import HttpProtocol
from tests.support.processes import eventually


def quick_api(settings):
    """Its middleware is its own. Its routes, which take no settings, are prepared only once."""
    api = create_api(settings)
    api.router = _router()
    return api


@functools.cache
def _router():
    return create_api(Settings()).router


class _Server(uvicorn.Server):
    """uvicorn's own sleeps twice for a tenth of a second before it ends."""

    async def main_loop(self):
        while not await self.on_tick(0):
            await asyncio.sleep(0.02)

    async def shutdown(self, sockets=None):
        for server in self.servers:
            server.close()
        while self.server_state.connections or self.server_state.tasks:
            for connection in list(self.server_state.connections):
                connection.shutdown()
            await asyncio.sleep(0.002)
        await self.lifespan.shutdown()


@contextmanager
def running(api, port):
    config = uvicorn.Config(api, port=port, log_config=None, loop="asyncio", http=HttpProtocol)
    server = _Server(config)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        eventually(lambda: server.started)
        yield
    finally:
        server.should_exit = True
        thread.join()
