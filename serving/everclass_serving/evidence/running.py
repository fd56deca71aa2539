"""Running kept versions on many images, beside the live one and behind its requests."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

import numpy as np

from everclass_core.blobs.files import Blobs
from everclass_core.errors import Conflict
from everclass_core.imaging.decoding import decode
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.transactions.schema import State
from everclass_core.index.versions.history import kept_version
from everclass_core.index.versions.live import remap_classes
from everclass_core.inference.head import Floats, LinearHead, VersionHead
from everclass_core.inference.loading import ModelLoader
from everclass_core.process.machine import WORKER_NICENESS, give_way, usable_cores
from everclass_core.records.versions import Base, Version
from everclass_core.settings import Settings
from everclass_serving.evidence.scores import Verdict

Embeddings = dict[str, Floats]
Read = Callable[[str], bytes | None]
"""An image's bytes by its id, or None if they have gone meanwhile."""


@dataclass(frozen=True)
class LabelledVersion:
    """A version as it would answer today, after renames, merges and removals."""

    version: Version
    base: Base
    labels: list[str]  # in output order

    @classmethod
    def of(cls, state: State, number: int, without: Collection[int] = ()) -> Self:
        """`without` are classes to leave out, as a promotion does those that have no images."""
        stored = kept_version(state, number)
        version = remap_classes(stored, Catalog(state), lambda each: each not in without)
        if not version.classes:
            raise Conflict("no_classes", f"No class of version {number} is left: name another.")
        return cls(version, state.bases[version.base], [each.label for each in version.classes])

    @property
    def graphs(self) -> tuple[str, str]:
        return self.version.trunk_onnx, self.version.top_onnx

    def answer(self, blobs: Blobs, embeddings: Mapping[str, Floats]) -> dict[str, Verdict]:
        if not embeddings:
            return {}
        version, points = self.version, np.stack([*embeddings.values()])
        head = VersionHead.of(version, LinearHead.from_bytes(blobs.get(version.head)))
        probabilities = head.probabilities(points)
        accepted = head.confident(probabilities) & (head.familiarity(points) >= head.unknown_below)
        rows = zip(embeddings, probabilities.argmax(axis=1), accepted, strict=True)
        return {id: Verdict(self.labels[best], bool(taken)) for id, best, taken in rows}


class VersionEmbedder:
    """Embeds images under several versions, with one run of a trunk that they share."""

    def __init__(self, settings: Settings, blobs: Blobs) -> None:
        self._settings = settings
        self._load = functools.cache(ModelLoader(blobs, settings.device).graph)

    def complete(
        self,
        versions: Sequence[LabelledVersion],
        known: Sequence[Embeddings],
        ids: Collection[str],
        read: Read,
    ) -> list[Embeddings]:
        """Returns each version's embeddings of those of `ids` that all versions can have."""
        found = {each.graphs: dict(own) for each, own in zip(versions, known, strict=True)}
        sizes = {each.version.trunk_onnx: each.version.preprocessing.size for each in versions}
        lacking = {id: pairs for id in ids if (pairs := [p for p in found if id not in found[p]])}
        needed = {digest for pairs in lacking.values() for pair in pairs for digest in pair}
        graphs = {digest: self._load(digest) for digest in needed}

        def embed(id: str) -> None:
            if (data := read(id)) is None:
                return
            trunks = {trunk for trunk, _ in lacking[id]}
            activations = {t: graphs[t](decode(data, sizes[t])[None]) for t in trunks}
            for trunk, top in lacking[id]:
                found[trunk, top][id] = graphs[top](activations[trunk])[0]

        cores = self._settings.cores or usable_cores()
        with ThreadPoolExecutor(cores, "evidence", give_way, (WORKER_NICENESS,)) as threads:
            list(threads.map(embed, lacking))
        whole = [id for id in ids if all(id in each for each in found.values())]
        return [{id: found[each.graphs][id] for id in whole} for each in versions]
