"""Uploads, and the batches that they make."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import httpx

from everclass.calls.connection import Connection
from everclass.packing import Source, pack_files, pack_path
from everclass_core.api.answers import (
    Page,
    WithdrawnBatch,
)
from everclass_core.api.edits import Preview
from everclass_core.api.receipts import Receipt
from everclass_core.records.catalog import Batch, Split


class UploadingCalls(Connection):
    def upload(
        self,
        source: str | Path | Mapping[str, Source],
        *,
        label: str | None = None,
        split: Split | None = None,
        label_column: str | None = None,
        labels_from: str | None = None,
        encoding: str | None = None,
        literal_labels: bool = False,
        follow_links: bool = False,
        dry_run: bool = False,
        on_progress: Callable[[int, int], None] | None = None,
    ) -> Receipt:
        """Send a folder, an archive, an image, or files by name, as in `{"pear/1.jpg": data}`.

        What lies behind a link that leaves the folder is sent only with `follow_links`.
        """
        if isinstance(source, Mapping):
            body = pack_files(source)
        else:
            body = pack_path(Path(source), follow_links=follow_links, split_is_given=bool(split))

        def chunks() -> Iterator[bytes]:
            sent = 0
            for chunk in body.chunks:
                yield chunk
                sent += len(chunk)
                if on_progress:
                    on_progress(sent, body.size)

        options = {
            "split": split,
            "label": label,
            "label_column": label_column,
            "labels_from": labels_from,
            "encoding": encoding,
            "literal_labels": literal_labels or None,
            "dry_run": dry_run or None,
        }
        return self._call(
            Receipt,
            "POST",
            "batches",
            params={name: value for name, value in options.items() if value is not None},
            content=chunks(),
            headers={"Content-Length": str(body.size), "Content-Type": "application/octet-stream"},
            timeout=httpx.Timeout(None, connect=5),  # every image is checked before the answer
        )

    def batches(self) -> list[Batch]:
        return self._list(Page[Batch], "batches")

    def preview_withdrawal(self, batch: int) -> Preview:
        return self._call(Preview, "POST", f"batches/{batch}/withdraw", params={"dry_run": True})

    def withdraw(self, batch: int, *, expect: str | None = None) -> WithdrawnBatch:
        """With a preview's `expect`, it is refused unless it still does just that."""
        params = {"expect": expect} if expect else {}
        return self._call(WithdrawnBatch, "POST", f"batches/{batch}/withdraw", params=params)
