"""The console's files. They hold no data, so they need no key."""

from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse

from everclass_serving.routes import console_data

router = APIRouter(include_in_schema=False)
router.include_router(console_data.router)

_FILES = {path.name: path for path in (Path(__file__).parents[1] / "console").iterdir()}
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    # Even if a label were ever taken for markup, it could run nothing and reach nowhere.
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


@router.get("/")
async def get_page() -> FileResponse:
    return await get_file("index.html")


@router.get("/console/{name}")
async def get_file(name: str) -> FileResponse:
    if (path := _FILES.get(name)) is None:
        raise HTTPException(404)
    return FileResponse(path, media_type=_TYPES.get(path.suffix), headers=_HEADERS)
