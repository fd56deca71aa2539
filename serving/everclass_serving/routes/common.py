"""What routes share: paging, numbers in paths, and descriptions of file bodies."""

from typing import Annotated, Any

from fastapi import Depends, Path, Query

from everclass_core.index.store import Row, Table

Number = Annotated[int, Path(ge=1)]


class Paging:
    def __init__(
        self,
        cursor: Annotated[int, Query(ge=1, description="`next` from the page before.")] = 1,
        limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    ) -> None:
        self._first = cursor
        self._limit = limit

    def of(self, table: Table[int, Row]) -> tuple[list[Row], str | None]:
        """A page of rows, oldest first, and the next page's cursor."""
        end = self._first + self._limit
        rows = list(table.many(range(self._first, end)).values())
        return rows, str(end) if end <= len(table) else None


Paged = Annotated[Paging, Depends()]


def file_body(*media_types: str) -> dict[str, Any]:
    """OpenAPI for a route that reads its own body: one file, or a form of `files`."""
    binary = {"type": "string", "format": "binary"}
    form = {"type": "object", "properties": {"files": {"type": "array", "items": binary}}}
    content: dict[str, Any] = {"multipart/form-data": {"schema": form | {"required": ["files"]}}}
    content |= {media_type: {"schema": binary} for media_type in media_types}
    return {"requestBody": {"required": True, "content": content}}
