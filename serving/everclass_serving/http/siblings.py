"""Making a replica's processes seem to swap versions all at once."""

import asyncio
import time
from weakref import WeakKeyDictionary

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from everclass_serving.context import Context, context_of

PATIENCE_SECONDS = 10.0  # another process may be dead, or unable to load the version
_POLL_SECONDS = 0.02


class WaitForSiblings:
    """After a swap, holds back answers that manage until every process has swapped too.

    Otherwise a client told that its job is done could ask next on a connection to another process,
    and get the former version. Classifying never waits.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._settled = WeakKeyDictionary[Context, int]()  # the last version waited for

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        if not path.startswith("/v1/") or path in ("/v1/classify", "/v1/feedback"):
            await self._app(scope, receive, send)
            return

        async def send_after_swap(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] < 400:
                await self._wait_for_siblings(scope)
            await send(message)

        await self._app(scope, receive, send_after_swap)

    async def _wait_for_siblings(self, scope: Scope) -> None:
        context, deadline = context_of(scope), time.monotonic() + PATIENCE_SECONDS
        if (processes := context.settings.service_processes) == 1:
            return
        while (own := context.switcher.serving) and own != self._settled.get(context):
            if context.metrics.processes_serving(own) >= processes or time.monotonic() > deadline:
                self._settled[context] = own
            else:
                await asyncio.sleep(_POLL_SECONDS)
