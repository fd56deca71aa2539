import io
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool

from everclass_core.api.answers import MetadataImport
from everclass_core.errors import Invalid
from everclass_core.index.actions.metadata import update_metadata
from everclass_serving.context import Ctx
from everclass_serving.http.admission import read_body
from everclass_serving.routes.common import Actor
from everclass_serving.uploads.body import parts_of
from everclass_serving.uploads.metadata_table import read_metadata
from everclass_serving.uploads.text import Decoder

router = APIRouter(tags=["classes"])

_MAX_TABLE_BYTES = 16 * 2**20
_CSV = {"text/csv": {"schema": {"type": "string", "format": "binary"}}}


@router.post("/metadata", openapi_extra={"requestBody": {"required": True, "content": _CSV}})
async def import_metadata(
    request: Request,
    context: Ctx,
    actor: Actor,
    encoding: Annotated[str | None, Query(description="If the table is not Unicode.")] = None,
) -> MetadataImport:
    """Set many classes' metadata from a CSV with a `label` column. An empty cell deletes a key."""
    body, decoder = await read_body(request, _MAX_TABLE_BYTES, setting=None), Decoder(encoding)

    def store() -> MetadataImport:
        parts = parts_of(io.BytesIO(body), request.headers.get("content-type", ""), spool_dir=None)
        tables = [part.content.read() for part in islice(parts, 2)]
        if len(tables) != 1:
            raise Invalid("bad_form", "Send one table, as the body or as a form's only field.")
        by_label = read_metadata(decoder.text("The table", tables[0]))
        update_metadata(context.index, by_label, actor)
        context.metadata.catch_up()
        keys, notes = [*next(iter(by_label.values()))], [each.message for each in decoder.warnings]
        return MetadataImport(classes=len(by_label), keys=keys, notes=notes)

    return await run_in_threadpool(store)
