"""Classified images that are kept for review: the list in Redis, and their bytes.

The bytes have a folder of their own in the blob store, so that they go as soon as they leave the
list, and enter no backup.
"""

from collections.abc import Collection, Sequence

from everclass_core.blobs.files import Blobs
from everclass_core.blobs.store import Store
from everclass_core.errors import NotFound
from everclass_core.index.stores.review import Entry
from everclass_core.index.transactions.index import Index
from everclass_core.records.review import Group, Grouping, KeptImage
from everclass_core.settings import Settings

MIN_GROUP_SIZE = 3


def priority(confidence: float, familiarity: float, unknown_below: float) -> float:
    """How much an answer is worth a look. Each term is about 1 for a useless one."""
    return (1 - confidence) + (1 - familiarity) / unknown_distance(unknown_below)


def unknown_distance(unknown_below: float) -> float:
    """The cosine distance from the nearest class at which an image becomes `unknown`."""
    return min(max(1 - unknown_below, 1e-4), 1)


class Review:
    def __init__(self, settings: Settings, index: Index) -> None:
        assert settings.blob_url is not None
        self.queue = index.review
        self._settings = settings
        self._index = index
        self._store = Store(settings)
        self._blobs = Blobs(settings.blob_url, f"{settings.namespace}/review")
        self._strays: set[str] = set()

    def keep(self, entries: Sequence[tuple[Entry, bytes]]) -> float:
        """Returns the priority that the next image must beat."""
        self._store.verify_lately()
        for _, data in entries:
            self._blobs.put(data)
        limits = self._settings.review_size, self._settings.review_bytes
        floor, evicted = self.queue.add([entry for entry, _ in entries], *limits)
        self._delete(evicted)
        return floor

    def forget(self, ids: Collection[str], *, taught: bool = False) -> int:
        """Returns how many were kept. `taught` ones leave their embeddings to a worker."""
        self._delete(removed := self.queue.remove(ids, taught=taught))
        return len(removed)

    def erase(self, id: str) -> None:
        """Deletes the image, also if it is not listed or only half written."""
        self.queue.remove([id])
        self._blobs.delete(id)
        self._blobs.remove_unfinished_writes(id)

    def expire(self) -> None:
        self.forget(self.queue.expired())

    def find(self, id: str) -> tuple[KeptImage, bytes] | None:
        image = self.queue.many([id]).get(id)
        data = image and self._blobs.find(id)
        return (image, data) if image and data else None

    def get(self, id: str) -> tuple[KeptImage, bytes]:
        if (found := self.find(id)) is None:
            raise not_kept(id)
        return found

    def groups(self) -> tuple[list[Group], bool]:
        """The last grouping, less what has left the queue; and whether a worker owes a new one."""
        index, kept = self._index, set(self.queue.ids())
        grouping, groups = index.groups.get(), []
        classes = {each.id: each for each in index.classes.all()} if grouping else {}
        for group in grouping.groups if grouping else ():
            images = [each for each in group.images if each in kept]
            nearest = classes.get(group.nearest_class_id)
            if nearest and len(images) >= MIN_GROUP_SIZE:
                # Strays that were unticked when the rest was taught are no new class.
                likely_new = group.likely_new and 2 * len(images) >= len(group.images)
                groups.append(
                    group.but(images=images, likely_new=likely_new, nearest_label=nearest.label)
                )
        groups.sort(key=lambda group: not group.likely_new)
        return groups, bool(kept) and not self.is_up_to_date(grouping)

    def is_up_to_date(self, grouping: Grouping | None) -> bool:
        now = (self._index.current.get(), self.queue.changes(), True)
        return bool(
            grouping and (grouping.version, grouping.queue_changes, grouping.complete) == now
        )

    def delete_strays(self) -> None:
        """Deletes bytes that two calls in a row find unlisted, as a crash leaves them."""
        self._store.verify()
        strays = self._blobs.digests().difference(self.queue.ids())
        self._delete(strays & self._strays)
        self._strays = strays

    def _delete(self, ids: Collection[str]) -> None:
        for each in ids:
            self._blobs.delete(each)


def not_kept(id: str) -> NotFound:
    return NotFound(
        "not_kept",
        f"The image {id[:64]!r} is not kept for review: it may have expired, or been taught or "
        "dismissed. See `everclass review`.",
    )
