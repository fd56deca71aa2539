"""Classifying, and feedback."""

import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from everclass.calls.connection import Connection
from everclass.packing import check_readable
from everclass_core.api.answers import (
    Classification,
    Feedback,
    Prediction,
    Unclassified,
)
from everclass_core.errors import EverclassError

_FILES_IN_A_REQUEST = 16
_TRIES_WHEN_BUSY = 60


class ClassifyingCalls(Connection):
    def classify(self, *images: str | Path | bytes, top_k: int = 5) -> Classification:
        files = [_form_file(image, position) for position, image in enumerate(images)]
        return self._call(Classification, "POST", "classify", files=files, params={"top_k": top_k})

    def classify_files(
        self, files: Sequence[Path], *, top_k: int = 5
    ) -> Iterator[tuple[int, Prediction] | Unclassified]:
        """Yields each file's version and answer. A bad file costs only its own."""
        for start in range(0, len(files), _FILES_IN_A_REQUEST):
            yield from self._classify_or_split(files[start : start + _FILES_IN_A_REQUEST], top_k)

    def _classify_or_split(
        self, files: Sequence[Path], top_k: int
    ) -> Iterator[tuple[int, Prediction] | Unclassified]:
        try:
            answer = self._classify_patiently(files, top_k)
        except EverclassError as error:
            if error.status not in (413, 422) or error.code == "bad_request":
                raise
            if len(files) == 1:
                name = _printable(files[0])
                yield Unclassified(name=name, error=error.message.removeprefix(f"{name}: "))
            else:
                for file in files:
                    yield from self._classify_or_split([file], top_k)
        else:
            for file, each in zip(files, answer.predictions, strict=True):
                yield answer.model_version, each.but(name=_printable(file))

    def _classify_patiently(self, files: Sequence[Path], top_k: int) -> Classification:
        for _ in range(_TRIES_WHEN_BUSY - 1):
            try:
                return self.classify(*files, top_k=top_k)
            except EverclassError as error:
                if error.status != 429:
                    raise
                time.sleep(1)
        return self.classify(*files, top_k=top_k)

    def feedback(
        self,
        image: str | Path | bytes,
        label: str,
        *,
        learn: bool = True,
        version: int | None = None,
    ) -> Feedback:
        """Say what an image shows. `version` is the `model_version` that answered it."""
        params = {"label": label, "learn": learn} | ({"version": version} if version else {})
        return self._call(Feedback, "POST", "feedback", files=[_form_file(image, 0)], params=params)


def _printable(path: str | Path) -> str:
    """A file's name need not be valid Unicode."""
    return os.fsencode(path).decode(errors="replace")


def _form_file(image: str | Path | bytes, position: int) -> tuple[str, tuple[str, bytes]]:
    if isinstance(image, bytes):
        return "files", (f"image-{position}", image)
    check_readable(Path(image))
    return "files", (_printable(image), Path(image).read_bytes())
