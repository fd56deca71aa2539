from fastapi import APIRouter
from fastapi.responses import StreamingResponse

from everclass_serving.context import Ctx
from everclass_serving.export.class_archive import archive, list_images

router = APIRouter(tags=["images"])

_TAR = "application/x-tar"


@router.get("/download", response_class=StreamingResponse, responses={200: {"content": {_TAR: {}}}})
def download_images(context: Ctx) -> StreamingResponse:
    """Every image in use, as a tar of class folders that uploads again to the same catalog."""
    images = context.index.read(list_images)
    headers = {
        "Content-Disposition": 'attachment; filename="images.tar"',
        "X-Images": str(len(images)),
    }
    return StreamingResponse(archive(images, context.blobs), media_type=_TAR, headers=headers)
