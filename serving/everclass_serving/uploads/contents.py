"""What an upload holds, found within its limits and before anything is written."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from everclass_core.errors import Invalid, TooLarge
from everclass_core.imaging.decoding import SUFFIXES, is_image
from everclass_core.imaging.folders import is_clutter
from everclass_core.settings import Settings
from everclass_serving.uploads.archives import PackedFile, entries_of
from everclass_serving.uploads.body import Part
from everclass_serving.uploads.links import follow_links
from everclass_serving.uploads.sources import names
from everclass_serving.uploads.storing import shared_memory
from everclass_serving.uploads.text import Decoder

_MAX_LABEL_FILE_BYTES = 64 * 2**20  # in all; 500,000 rows of 130 characters
_MAX_NAME_LENGTH = 1024

ReadParts = Callable[[], Iterable[Part]]


class Contents:
    """Surveys an upload's files, and then gives them in their order."""

    def __init__(
        self, settings: Settings, read_parts: ReadParts, decoder: Decoder, *, with_documents: bool
    ) -> None:
        self.images: list[PurePosixPath] = []
        self.documents: dict[PurePosixPath, bytes] = {}  # the files that may hold labels
        self.unreadable: dict[PurePosixPath, str] = {}  # those that cannot be read, and why
        self.symlinks: dict[PurePosixPath, PurePosixPath] = {}  # from a link's name to its file
        self._settings, self._read_parts, self._decoder = settings, read_parts, decoder
        self._with_documents = with_documents
        self._aliases: dict[PurePosixPath, list[PurePosixPath]] = defaultdict(list)
        self._followed: set[PurePosixPath] = set()
        if links := self._survey():
            self._follow(links)
            self._survey()  # only a link's name may show that its file is a label file

    def files(self) -> Iterator[tuple[list[PurePosixPath], PackedFile]]:
        """Yields each file under all its names, its own first."""
        for path, entry in self._entries():
            if entry.link is None or path not in self._followed:
                yield self._names(path), entry

    def _names(self, path: PurePosixPath) -> list[PurePosixPath]:
        every = (path, *self._aliases.get(path, ()))
        return [name for name in every if not any(map(is_clutter, name.parts))]

    def _survey(self) -> dict[PurePosixPath, PackedFile]:
        """Returns the links."""
        self.images, self.documents, self.unreadable = [], {}, {}
        # Notes beside every image must not use up the room of a label table that comes last.
        links, room = {}, {True: _MAX_LABEL_FILE_BYTES, False: _MAX_LABEL_FILE_BYTES}
        for path, entry in self._entries():
            if entry.link is not None:
                links[path] = entry
                continue
            for name in self._names(path):
                suffix = name.suffix.lower()
                if suffix not in names.DOCUMENTS and suffix not in names.UNREAD_TABLES:
                    if suffix in SUFFIXES or self._is_image(entry):
                        self.images.append(name)
                elif self._with_documents:
                    likely = suffix in names.TABLES or names.promises_labels(name)
                    room[likely] -= self._read_document(name, entry, room[likely])
        return links

    def _read_document(self, name: PurePosixPath, entry: PackedFile, room: int) -> int:
        if name.suffix.lower() in names.UNREAD_TABLES:
            self.unreadable[name] = "this kind of file is not read, so save it as CSV"
        elif entry.size <= room:
            try:
                self.documents[name] = entry.read()
                return entry.size
            except Invalid as error:
                self.unreadable[name] = error.message
        elif name.suffix.lower() in names.TABLES:
            raise TooLarge("too_large", f"{name} is too large for a label table: split the upload.")
        else:
            self.unreadable[name] = "it is too large, so split the upload"
        return 0

    def _is_image(self, entry: PackedFile) -> bool:
        """Whether a file whose name does not say is an image."""
        if entry.size > self._settings.max_image_bytes:
            return False
        with shared_memory(self._settings).holding(entry.size), suppress(Invalid):
            return is_image(entry.read(), self._settings.max_image_pixels)
        return False

    def _follow(self, links: dict[PurePosixPath, PackedFile]) -> None:
        sizes = {path: entry.size for path, entry in self._entries() if entry.link is None}
        targets = {
            path: "../" * (len(path.parts) - 1) * entry.hard + str(entry.link)
            for path, entry in links.items()
        }
        count, size = len(sizes), sum(sizes.values())
        for link, name, file in follow_links(sizes, targets):
            count, size = count + 1, size + (sizes[file] if file else 0)
            self._check(count, size, str(name))
            if file:
                self._followed.add(link)
                self._aliases[file].append(name)
                if not links[link].hard:
                    self.symlinks[name] = file

    def _entries(self) -> Iterator[tuple[PurePosixPath, PackedFile]]:
        count = size = 0
        for part in self._read_parts():
            if part.filename is None:
                cause = f"The form's field {part.field!r} is not a file: attach files as `files`"
                raise Invalid("bad_form", f"{cause}, and give options in the URL, as ?label=pear.")
            for entry in entries_of(part.content, part.filename, self._decoder):
                count, size = count + 1, size + entry.size
                self._check(count, size, max(entry.name, entry.link or "", key=len))
                yield PurePosixPath(entry.name.replace("\\", "/")), entry

    def _check(self, count: int, size: int, name: str) -> None:
        for used, limit, unit, setting in (
            (count, self._settings.max_entries, "files", "MAX_ENTRIES"),
            (size, self._settings.max_unpacked_bytes, "bytes", "MAX_UNPACKED_BYTES"),
        ):
            if used > limit:
                advice = f"split it or raise EVERCLASS_{setting}"
                raise TooLarge("too_large", f"The upload holds over {limit} {unit}: {advice}.")
        if len(name) > _MAX_NAME_LENGTH:
            raise Invalid("bad_archive", f"The name {name[:60]}... is too long: shorten it.")
