"""A route that skips FastAPI's work for each request, which takes longer than a GPU's answer."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute

from everclass_serving.http.validation import refuse_unknown


class DirectRoute(APIRoute):
    """For an endpoint that takes the request alone, and returns a model that it made itself.

    No dependency runs but `refuse_unknown`. Keys, limits and the log are middleware.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        async def handle(request: Request) -> Response:
            await refuse_unknown(request)
            answer = await self.endpoint(request)
            return Response(answer.model_dump_json(by_alias=True), media_type="application/json")

        return handle
