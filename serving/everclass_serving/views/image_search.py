"""Finding images by name or id, wherever they are stored."""

import re
import unicodedata

from everclass_core.api.edits import FoundImage
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import State


def find_images(index: Index, text: str, after: str, limit: int) -> list[FoundImage]:
    """The first matches in the order of their ids. Unless `text` is a whole id, all are read."""
    wanted = _folded(text.strip())
    is_prefix = bool(re.fullmatch("[0-9a-f]{8,64}", wanted))  # a shorter one is more likely a name
    is_id = is_prefix and len(wanted) == 64

    def matches(id: str, name: str) -> bool:
        return id > after and (wanted in _folded(name) or (is_prefix and id.startswith(wanted)))

    stored = index.images.many([wanted]).items() if is_id else index.images.scan()
    # An erased image's record has no name.
    ids = {id for id, image in stored if image.name and matches(id, image.name)}
    kept = index.review.many([wanted] if is_id else index.review.ids())
    ids |= {id for id, image in kept.items() if matches(id, image.name)}
    first = sorted(ids)[:limit]

    def describe(state: State) -> list[FoundImage]:
        catalog, images, found = Catalog(state), state.images.many(first), []
        for id in first:
            if (image := images.get(id)) and image.class_by_batch:
                batch = catalog.batch_of(image)
                label = state.classes[
                    image.class_by_batch[batch or max(image.class_by_batch)]
                ].label
                found.append(
                    FoundImage(
                        id=id, name=image.name, state="in use" if batch else "aside", label=label
                    )
                )
            elif id in kept:
                found.append(FoundImage(id=id, name=kept[id].name, state="kept", label=None))
            elif image:
                found.append(FoundImage(id=id, name=image.name, state="deleted", label=None))
        return found

    return index.read(describe)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text.casefold())
