"""Classifying, and feedback."""

import os
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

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

Box = Sequence[int]
"""Left, top, right and bottom, in pixels of the upright image."""


class ClassifyingCalls(Connection):
    def classify(
        self,
        *images: str | Path | bytes,
        top_k: int = 5,
        classes: Collection[str] | None = None,
        boxes: Sequence[Box] = (),
        version: int | None = None,
        explain: bool = False,
        embedding: bool = False,
        also: Sequence[str] = (),
    ) -> Classification:
        """Gives a prediction for each image and box, in order.

        `classes` are the labels that it may name, and `also` other classifiers that answer too.
        """
        files = [_form_file(image, position) for position, image in enumerate(images)]
        asked = {"version": version, "explain": explain, "embedding": embedding, "also": also}
        asked |= {"box": [*map(_box_text, boxes)]}
        params = {"top_k": top_k} | {name: value for name, value in asked.items() if value}
        if classes is not None:  # in the body, since a URL has no room for a large assortment
            labels = classes if isinstance(classes, str) else "\n".join(classes)
            files.append(("classes", ("classes.txt", labels.encode(errors="replace"))))
        return self._call(Classification, "POST", "classify", files=files, params=params)

    def classify_files(
        self, files: Sequence[Path], **question: Any
    ) -> Iterator[tuple[int, Prediction] | Unclassified]:
        """Yields each prediction with its version. A bad file costs only its own.

        It takes the options of `classify`; for `also`, use `classify_each`.
        """
        for each in self.classify_each(files, **question):
            if isinstance(each, Unclassified):
                yield each
            else:
                yield from ((each.model_version, one) for one in each.predictions)

    def classify_each(
        self, files: Sequence[Path], **question: Any
    ) -> Iterator[Classification | Unclassified]:
        """Yields each file's own answer. It takes the options of `classify`."""
        step = max(1, _FILES_IN_A_REQUEST // max(1, len(question.get("boxes", ()))))
        for start in range(0, len(files), step):
            yield from self._classify_or_split(files[start : start + step], question)

    def _classify_or_split(
        self, files: Sequence[Path], question: dict[str, Any]
    ) -> Iterator[Classification | Unclassified]:
        try:
            answer = self._classify_patiently(files, question)
        except EverclassError as error:
            if error.status not in (413, 422) or error.code in ("bad_request", "unknown_label"):
                raise
            if len(files) == 1:
                name = _printable(files[0])
                yield Unclassified(name=name, error=error.message.removeprefix(f"{name}: "))
            else:
                for file in files:
                    yield from self._classify_or_split([file], question)
        else:
            size = len(answer.predictions) // len(files)
            for at, file in enumerate(files):
                yield _part(answer, slice(at * size, (at + 1) * size), _printable(file))

    def _classify_patiently(
        self, files: Sequence[Path], question: dict[str, Any]
    ) -> Classification:
        for _ in range(_TRIES_WHEN_BUSY - 1):
            try:
                return self.classify(*files, **question)
            except EverclassError as error:
                if error.status != 429:
                    raise
                time.sleep(1)
        return self.classify(*files, **question)

    def feedback(
        self,
        image: str | Path | bytes,
        label: str,
        *,
        learn: bool = True,
        version: int | None = None,
        box: Box | None = None,
    ) -> Feedback:
        """Say what an image or its `box` shows. `version` is the `model_version` that answered."""
        params = {"label": label, "learn": learn} | ({"version": version} if version else {})
        params |= {"box": _box_text(box)} if box else {}
        return self._call(Feedback, "POST", "feedback", files=[_form_file(image, 0)], params=params)


def _part(answer: Classification, own: slice, name: str) -> Classification:
    also = answer.also and {other: _part(x, own, name) for other, x in answer.also.items()}
    return answer.but(predictions=[x.but(name=name) for x in answer.predictions[own]], also=also)


def _box_text(box: Box) -> str:
    return ",".join(map(str, box))


def _printable(path: str | Path) -> str:
    """A file's name need not be valid Unicode."""
    return os.fsencode(path).decode(errors="replace")


def _form_file(image: str | Path | bytes, position: int) -> tuple[str, tuple[str, bytes]]:
    if isinstance(image, bytes):
        return "files", (f"image-{position}", image)
    check_readable(Path(image))
    return "files", (_printable(image), Path(image).read_bytes())
