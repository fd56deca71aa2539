"""A shard: the embeddings of some images, in one blob."""

from collections.abc import Sequence

import numpy as np
import safetensors.numpy

from everclass_core.blobs.files import Blobs, digest_of
from everclass_core.index.transactions.index import Index
from everclass_core.inference.head import Floats


def pack_shard(digests: Sequence[str], embeddings: Floats) -> bytes:
    names = np.frombuffer(bytes.fromhex("".join(digests)), np.uint8).reshape(-1, 32)
    return safetensors.numpy.save(
        {"digests": names, "embeddings": np.ascontiguousarray(embeddings)}
    )


def unpack_shard(data: bytes) -> dict[str, Floats]:
    arrays = safetensors.numpy.load(data)
    names = (bytes(name).hex() for name in arrays["digests"])
    return dict(zip(names, arrays["embeddings"], strict=True))


def store_shard(index: Index, blobs: Blobs, digests: Sequence[str], embeddings: Floats) -> str:
    data = pack_shard(digests, embeddings)
    index.shards.announce(digest_of(data))
    return blobs.put(data)


def remove_from_shards(index: Index, blobs: Blobs, images: set[str]) -> None:
    for shard, lists in index.shards.lists().items():
        if (data := blobs.find(shard)) is None:
            blobs.delete(shard)  # what is left of a damaged one may hold them
            continue
        rows = unpack_shard(data)
        if images.isdisjoint(rows):
            continue
        kept = {digest: row for digest, row in rows.items() if digest not in images}
        successor = store_shard(index, blobs, [*kept], np.stack([*kept.values()])) if kept else None
        blobs.delete(shard)  # while it is still listed, so that a kill cannot hide it
        index.shards.replace(shard, lists, successor)
