"""Making a replica's processes seem to swap versions all at once."""

import asyncio
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from everclass_serving.metrics.process import processes_serving

PATIENCE_SECONDS = 10.0  # another process may be dead, or unable to load the version
_POLL_SECONDS = 0.02


class WaitForSiblings:
    """After a swap, holds back answers that manage until every process has swapped too.

    Otherwise a client told that its job is done could ask next on a connection to another process,
    and get the former version. Classifying never waits.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._settled: int | None = None  # the last version that was waited for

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
        context, deadline = scope["app"].state.context, time.monotonic() + PATIENCE_SECONDS
        if (processes := context.settings.service_processes) == 1:
            return
        while (model := context.switcher.model) and (own := model.version.id) != self._settled:
            if processes_serving(own) >= processes or time.monotonic() > deadline:
                self._settled = own
            else:
                await asyncio.sleep(_POLL_SECONDS)
