"""Bodies of uploads that wait on disk between the console's preview and its confirmation.

They lie in the work folder, which a replica's processes share. A console that finds its own gone
sends it again, so they are deleted freely: when old, when too many, and at any erasure.
"""

import asyncio
import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from redis import RedisError

from everclass_core.errors import EverclassError, NotFound
from everclass_core.index.identity import Mark, has_passed, mark_of
from everclass_core.index.stores.erasures import Erasures
from everclass_core.process.leftovers import scratch_folder
from everclass_core.records.record import Record
from everclass_serving.context import Context
from everclass_serving.uploads.spooling import STAGED, spooled, writing

UPLOAD_ID = "^[0-9a-f]{32}$"
KEPT_SECONDS = 1800
MAX_STAGED = 8

_CHECK_SECONDS = 5
_watchers: set[asyncio.Task[None]] = set()


class Envelope(Record):
    content_type: str
    began: Mark


class Staging:
    """Each body has a scratch folder, in which it is named for its id and its classifier."""

    def __init__(self, context: Context) -> None:
        self._context = context

    async def receive(self, request: Request) -> str:
        """Keeps the request's body, and returns its id."""
        context, id = self._context, secrets.token_hex(16)
        await run_in_threadpool(context.blobs.verify)  # which gives a new index its identity
        began = await run_in_threadpool(context.index.read, mark_of)
        envelope = Envelope(content_type=request.headers.get("content-type", ""), began=began)
        with writing(), ExitStack() as held:
            folder = Path(held.enter_context(scratch_folder(STAGED, context.spool_dir)))
            (folder / "envelope").write_text(envelope.model_dump_json())
            async with spooled(request, context.settings, folder, named="arriving"):
                pass
            body = (folder / "arriving").rename(folder / self._name(id))
            _watchers.add(watcher := asyncio.create_task(self._watch(body, began, held.pop_all())))
        watcher.add_done_callback(_watchers.discard)
        with suppress(FileNotFoundError):  # another process is at it too
            for surplus in sorted(self._bodies("*.body"), key=os.path.getmtime)[:-MAX_STAGED]:
                surplus.unlink()
        return id

    @contextmanager
    def opened(self, id: str, *, once: bool) -> Iterator[tuple[IO[bytes], Envelope]]:
        """A staged body. With `once`, nobody can open it after the block has succeeded."""
        gone = NotFound("upload_gone", "That upload is no longer kept: send its files again.")
        try:
            (path,) = self._bodies(self._name(id))
            envelope = Envelope.model_validate_json(path.with_name("envelope").read_bytes())
            body = path.open("rb")
        except (ValueError, FileNotFoundError):
            raise gone from None
        with body:
            if once:
                fcntl.flock(body, fcntl.LOCK_EX)
            if not path.exists() or self._is_outdated(envelope.began):
                raise gone
            yield body, envelope
            if once:
                path.unlink(missing_ok=True)

    def discard(self, id: str = "*") -> None:
        """Deletes one body, or all of the classifier's."""
        for each in self._bodies(self._name(id)):
            each.unlink(missing_ok=True)

    def _name(self, id: str) -> str:
        return f"{id}.{self._context.settings.namespace}.body"

    def _bodies(self, pattern: str) -> list[Path]:
        return list(self._context.spool_dir.glob(f"{STAGED}*/{pattern}"))

    def _is_outdated(self, began: Mark) -> bool:
        """Whether any replica has since erased an image, or deleted the classifier."""
        index = self._context.index
        return len(Erasures(index)) != began.erasures or not has_passed(index, began)

    async def _watch(self, body: Path, began: Mark, folder: ExitStack) -> None:
        """Deletes the folder when its time is up, or its body is outdated."""
        with folder:
            for _ in range(KEPT_SECONDS // _CHECK_SECONDS):
                await asyncio.sleep(_CHECK_SECONDS)
                with suppress(RedisError, EverclassError):
                    if not body.exists() or await run_in_threadpool(self._is_outdated, began):
                        return
