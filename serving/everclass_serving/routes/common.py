"""What routes share: paging, numbers in paths, who asks, and descriptions of file bodies."""

from collections.abc import Callable
from ipaddress import ip_address
from typing import Annotated, Any, Literal
from urllib.parse import unquote

from fastapi import Depends, Header, Path, Query, Request

from everclass_core.index.log import acting_key
from everclass_core.index.transactions.tables import Row, Table, skip_damaged_records
from everclass_core.process.broker import wake_worker
from everclass_serving.context import Context
from everclass_serving.http.roles import caller_of

_MAX_ROWS_SEARCHED = 50_000

Number = Annotated[int, Path(ge=1)]
Limit = Annotated[int, Query(ge=1, le=1000)]


async def _skip_damaged() -> None:
    skip_damaged_records.set(True)  # each request has a context of its own


LISTING = Depends(_skip_damaged)
"""For a route that only reads: it leaves out a record that cannot be read, and lists the rest."""


class Paging:
    def __init__(
        self,
        _: Annotated[None, LISTING],
        cursor: Annotated[int | None, Query(ge=1, description="`next` of the page before.")] = None,
        limit: Limit = 100,
        order: Literal["oldest", "newest"] = "oldest",
    ) -> None:
        self._first = cursor
        self._limit = limit
        self._step = 1 if order == "oldest" else -1

    def of(self, table: Table[int, Row]) -> tuple[list[Row], str | None]:
        """A page of rows, and the next page's cursor."""
        numbers, cursor = self.numbers(len(table))
        return list(table.many(numbers).values()), cursor

    def matching(
        self, table: Table[int, Row], wanted: Callable[[Row], bool]
    ) -> tuple[list[Row], str | None]:
        """As `of`, for the rows that are wanted. A long search gives a short page and a cursor."""
        remaining, found = self._remaining(len(table)), list[Row]()
        for number, row in table.each(remaining[:_MAX_ROWS_SEARCHED], self._limit + 100):
            if wanted(row):
                if len(found) == self._limit:
                    return found, str(number)
                found.append(row)
        rest = remaining[_MAX_ROWS_SEARCHED:]
        return found, str(rest[0]) if rest else None

    def numbers(self, count: int) -> tuple[range, str | None]:
        """The page's share of the rows 1 to `count`, and the next page's cursor."""
        remaining = self._remaining(count)
        rest = remaining[self._limit :]
        return remaining[: self._limit], str(rest[0]) if rest else None

    def _remaining(self, count: int) -> range:
        if self._step > 0:
            return range(self._first or 1, count + 1)
        return range(min(self._first or count, count), 0, -1)


Paged = Annotated[Paging, Depends()]


async def _actor(
    request: Request,
    x_everclass_actor: Annotated[str | None, Header(description="A name for the log.")] = None,
) -> str:
    name = "".join(filter(str.isprintable, unquote(x_everclass_actor or "")))[:100]
    try:  # behind a proxy it comes from X-Forwarded-For, and an IPv6 zone may be any text too
        address = str(ip_address(request.client.host.partition("%")[0] if request.client else ""))
    except ValueError:
        address = "unknown"
    caller = caller_of(request.scope)
    acting_key.set(caller.name)  # each request has a context of its own
    origin = address if caller.role == "manage" else f"{address}, classify key"
    return f"{name} ({origin})" if name else origin


Actor = Annotated[str, Depends(_actor)]


def follow_up(context: Context) -> None:
    """Serves the result of an operator's action before answering, and lets a worker go on."""
    context.switcher.catch_up()
    context.metadata.catch_up()
    wake_worker(context.celery)


def file_body(*media_types: str, required: bool = True) -> dict[str, Any]:
    """OpenAPI for a route that reads its own body: one file, or a form of `files`."""
    binary = {"type": "string", "format": "binary"}
    form = {"type": "object", "properties": {"files": {"type": "array", "items": binary}}}
    content: dict[str, Any] = {"multipart/form-data": {"schema": form | {"required": ["files"]}}}
    content |= {media_type: {"schema": binary} for media_type in media_types}
    return {"requestBody": {"required": required, "content": content}}
