from fastapi import APIRouter

from everclass_core.api import ClassInfo, Page
from everclass_core.index.catalog import image_counts
from everclass_serving.context import Ctx
from everclass_serving.routes.common import Paged

router = APIRouter(prefix="/classes", tags=["classes"])


@router.get("")
def list_classes(context: Ctx, paging: Paged) -> Page[ClassInfo]:
    """Classes that have images in an active batch, oldest first."""
    found, cursor = paging.of(context.index.classes)
    counts, live = image_counts(context.index), context.index.live_version()
    predicted = {each.id for each in live.classes} if live else set()
    items = [
        ClassInfo(id=each.id, label=each.label, images=counts[each.id], live=each.id in predicted)
        for each in found
        if counts[each.id]
    ]
    return Page(items=items, next=cursor)
