"""From an upload's files to images in the blob store, each with its label."""

import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from everclass_core.api.receipts import ClassCount, LabelSource, UploadWarning
from everclass_core.errors import Invalid, TooLarge
from everclass_core.imaging.decoding import decode
from everclass_core.index.catalog.arrivals import Upload
from everclass_core.labels import ByLabel, clean_label, label_identity, label_look
from everclass_core.records.catalog import Skipped
from everclass_core.settings import Settings
from everclass_serving.uploads.archives import PackedFile
from everclass_serving.uploads.contents import Contents, ReadParts
from everclass_serving.uploads.layout import Layout
from everclass_serving.uploads.sources import names
from everclass_serving.uploads.sources.listing import Doubts, ReadingOptions
from everclass_serving.uploads.storing import Sink, Writer, shared_memory
from everclass_serving.uploads.text import Decoder

_MAX_WARNINGS_OF_A_KIND = 3
_SPELLED = (
    "merged_labels",
    "Labels that differ only in case, spacing or unseen characters are one class",
)
_FORMER = "former_labels", "A class's former label still reaches it"


class Intake:
    """Reads one upload by its `ReadingOptions`, and stores its images if there are `blobs`."""

    def __init__(self, settings: Settings, blobs: Sink | None, label: str | None, **options: Any):
        self.uploads: list[Upload] = []
        self.skipped: list[Skipped] = []
        self.sources: list[LabelSource] = []
        self.warnings: list[UploadWarning] = []
        label = None if label is None else clean_label(label, settings.max_label_length)
        self._settings, self._options = settings, ReadingOptions(label, **options)
        self._blobs, self._decoder = blobs, Decoder(self._options.encoding)

    def take(self, read_parts: ReadParts, classes: Mapping[str, str] | None = None) -> None:
        """Reads twice, so that any refusal comes before any writing.

        `classes` gives the label of the class that each known label or alias reaches.
        """
        needs_labels = self._options.label is None
        contents = Contents(self._settings, read_parts, self._decoder, with_documents=needs_labels)
        try:
            layout = Layout(contents, self._options, self._decoder)
        except Invalid as error:  # names that match nothing may only be garbled
            hints = [warning.message for warning in self._decoder.warnings[:1]]
            raise Invalid(error.code, " ".join([error.message, *hints])) from None
        contents.documents.clear()
        self.skipped += layout.unmatched
        with Writer(self._blobs, shared_memory(self._settings)) as writer:
            for paths, entry in contents.files():
                if paths and layout.understood.isdisjoint(paths):
                    self._take(paths, entry, layout, writer)
        self.sources = layout.sources
        self.warnings, doubts = self._decoder.warnings, layout.doubts + self._merge(classes or {})
        for code, message in dict.fromkeys(doubts):
            if sum(each.code == code for each in self.warnings) < _MAX_WARNINGS_OF_A_KIND:
                self.warnings.append(UploadWarning(code=code, message=message))

    def counts(self) -> list[ClassCount]:
        is_test = self._options.split == "test"
        counts = Counter((self._spellings[x.label], x.is_test or is_test) for x in self.uploads)
        labels = sorted(set(self._spellings.values()), key=label_identity)
        return [ClassCount(label=x, train=counts[x, False], test=counts[x, True]) for x in labels]

    def _merge(self, classes: Mapping[str, str]) -> Doubts:
        """Finds each label's class, and names the labels that are spelled another way."""
        known = ByLabel(dict(classes))
        labels = dict.fromkeys(each.label for each in self.uploads)
        self._spellings = {label: known.setdefault(label, label) for label in labels}
        read: dict[tuple[str, str], list[str]] = {_SPELLED: [], _FORMER: []}
        for given, label in self._spellings.items():
            if given != label:
                cause = _SPELLED if label_look(given) == label_look(label) else _FORMER
                read[cause].append(f"{given!r} as {label!r}")
        return [
            (code, f"{cause}. These were read: {_some_of(pairs)}.")
            for (code, cause), pairs in read.items()
            if pairs
        ]

    def _take(
        self, paths: list[PurePosixPath], entry: PackedFile, layout: Layout, writer: Writer
    ) -> None:
        paths = [path for path in paths if path in layout.labels] or paths[-1:]
        limit = self._settings.max_image_bytes

        def read() -> bytes:
            data = entry.read()
            decode(data, 32, self._settings.max_image_pixels)  # only decoding it all finds a cut
            given = (layout.labels.get(path) or self._options.label or "" for path in paths)
            labels.extend(clean_label(each, self._settings.max_label_length) for each in given)
            return data

        labels: list[str] = []
        try:
            if reason := layout.left_out.get(paths[0]):
                raise Invalid("no_label", reason)
            if paths[0].suffix.lower() in names.ARCHIVES and paths[0] not in layout.labels:
                raise Invalid("bad_entry", "it is an archive that cannot be opened here: unpack it")
            if entry.size > limit:
                advice = "shrink it or raise EVERCLASS_MAX_IMAGE_BYTES"
                raise TooLarge("too_large", f"it is over {limit} bytes: {advice}")
            digest = writer.put(entry.size, read)
        except (Invalid, TooLarge) as error:
            self.skipped.append(Skipped(name=str(paths[0]), reason=error.message))
            return
        for path, label in zip(paths, labels, strict=True):
            is_test = path in layout.tests
            self.uploads.append(Upload(str(path), sys.intern(label), digest, entry.size, is_test))


def _some_of(items: list[str]) -> str:
    return ", ".join(items[:20]) + f" and {len(items) - 20} more" * (len(items) > 20)
