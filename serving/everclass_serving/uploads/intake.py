"""From an upload's files to images in the blob store, each with its label."""

from collections.abc import Iterable
from pathlib import PurePosixPath

from everclass_core.blobs import Blobs
from everclass_core.errors import Invalid, TooLarge
from everclass_core.folders import is_clutter
from everclass_core.images import decode
from everclass_core.index.uploads import Upload
from everclass_core.labels import clean_label, label_identity
from everclass_core.records import Skipped
from everclass_core.settings import Settings
from everclass_serving.uploads.archives import Entry, entries_of
from everclass_serving.uploads.body import Part


class Intake:
    """`label` names every image; without it, an image's label is the folder that holds it."""

    def __init__(self, settings: Settings, blobs: Blobs, label: str | None) -> None:
        self.uploads: list[Upload] = []
        self.skipped: list[Skipped] = []
        self._settings = settings
        self._blobs = blobs
        self._label = None if label is None else clean_label(label, settings.max_label_length)
        self._entries = self._unpacked_bytes = 0
        self._folder_of: dict[str, PurePosixPath] = {}

    def take(self, parts: Iterable[Part]) -> None:
        for part in parts:
            if part.filename is None:
                raise Invalid(
                    "bad_form",
                    f"The form's field {part.field!r} is not a file: attach files as `files`, and "
                    "give label and split in the URL, as in ?label=pear.",
                )
            for entry in entries_of(part.content, part.filename):
                self._count(entry)
                path = PurePosixPath(entry.name.replace("\\", "/"))
                if not any(map(is_clutter, path.parts)):
                    self._take(entry, path)

    def _count(self, entry: Entry) -> None:
        self._entries += 1
        self._unpacked_bytes += entry.size
        for used, limit, unit, setting in (
            (self._entries, self._settings.max_entries, "files", "MAX_ENTRIES"),
            (
                self._unpacked_bytes,
                self._settings.max_unpacked_bytes,
                "bytes",
                "MAX_UNPACKED_BYTES",
            ),
        ):
            if used > limit:
                raise TooLarge(
                    "too_large",
                    f"The upload holds over {limit} {unit}: split it or raise EVERCLASS_{setting}.",
                )

    def _take(self, entry: Entry, path: PurePosixPath) -> None:
        try:
            data = self._read_image(entry)
            label = self._label or self._folder_label(path)
        except (Invalid, TooLarge) as error:
            self.skipped.append(Skipped(name=str(path), reason=error.message))
            return
        if self._label is None:
            self._check_one_parent(label, path.parent)
        self.uploads.append(Upload(str(path), label, self._blobs.put(data), len(data)))

    def _read_image(self, entry: Entry) -> bytes:
        if entry.size > (limit := self._settings.max_image_bytes):
            raise TooLarge(
                "too_large",
                f"it is over {limit} bytes: shrink it or raise EVERCLASS_MAX_IMAGE_BYTES",
            )
        data = entry.read()
        decode(data, 32, self._settings.max_image_pixels)  # only decoding it all finds a cut file
        return data

    def _folder_label(self, path: PurePosixPath) -> str:
        if path.parent.name in ("", ".."):
            raise Invalid(
                "no_label", "it has no label: put it in a folder named after its class, or give one"
            )
        return clean_label(path.parent.name, self._settings.max_label_length)

    def _check_one_parent(self, label: str, folder: PurePosixPath) -> None:
        first = self._folder_of.setdefault(label_identity(label), folder)
        if first.parent != folder.parent:
            raise Invalid(
                "ambiguous_label",
                f"{first}/ and {folder}/ would merge into one class. Rename one if they differ, "
                "or upload them separately (test images with split=test).",
            )
