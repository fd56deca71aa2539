"""Embedding stored images outside the lanes, where no job guards against erasure or damage."""

from collections.abc import Callable, Iterable

from everclass_core.blobs.shard_files import remove_from_shards
from everclass_core.cache.work_files import forget_images
from everclass_core.errors import DamagedBlob
from everclass_core.index.stores.erasures import Erasures
from everclass_core.index.transactions.index import Index
from everclass_core.inference.head import Floats, unit
from everclass_core.records.versions import Base
from everclass_core.settings import Settings
from everclass_training.worker.publishing.embeddings import Embedder


def embed_stored(
    settings: Settings, index: Index, base: Base, digests: Iterable[str], hold: Callable[[], bool]
) -> tuple[list[str], Floats]:
    """Embeds the images that can be read, at unit length. `hold` renews the analysis's lock."""

    def report(stage: str, done: int, total: int, loss: float | None = None) -> None:
        hold()

    embedder, erasures, readable = Embedder(settings, index), Erasures(index), list(digests)
    seen = len(erasures)
    try:
        while True:
            try:
                points = embedder.embed(base, readable, "embedding", report, lambda: None)
                return readable, unit(points)
            except DamagedBlob as error:
                if error.digest not in readable or len(readable) == 1:
                    raise
                readable.remove(error.digest)
    finally:
        if erased := erasures.images(after=seen):  # this may have stored what they had just removed
            remove_from_shards(index, embedder.blobs, erased)
            forget_images(settings, erased)
