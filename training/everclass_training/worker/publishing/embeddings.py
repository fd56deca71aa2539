"""Each image's embedding under a base: computed by the served graphs, and kept for all workers."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from everclass_core.blobs.shard_files import store_shard, unpack_shard
from everclass_core.blobs.store import Store
from everclass_core.cache.arrays import ArrayCache
from everclass_core.index.transactions.index import Index
from everclass_core.inference.head import Floats
from everclass_core.inference.loading import ModelLoader, batch_size_for
from everclass_core.inference.timings import Timings
from everclass_core.process.machine import PHASE_NICENESS, give_way, usable_cores
from everclass_core.records.variants import VariantGraphs
from everclass_core.records.versions import Base, Version
from everclass_core.settings import Settings
from everclass_training.learning.heads.drift import Embeddings
from everclass_training.learning.progress import Report, chunks
from everclass_training.worker.workspace import engine_of, pixel_reader, trunk_cache

log = logging.getLogger(__name__)

_RUNS_FOR_A_CORE = 8  # between two reports of progress
_IMAGES_IN_A_SHARD = 512
_MANY_IMAGES = 200
_IMAGES_IN_INT8 = 64  # each is embedded again later, which for more would hold up their phase
_WORTH_IT = 1.1  # times as fast
_BASES_IN_MEMORY = 3  # the live one, a candidate, and the one that forgetting is measured from


@dataclass
class _Loaded:
    shards: set[str] = field(default_factory=set)
    embeddings: Embeddings = field(default_factory=Embeddings)


class Embedder:
    def __init__(self, settings: Settings, index: Index) -> None:
        self.blobs = Store(settings)
        self.loader = ModelLoader(self.blobs, engine_of(settings))
        self._int8 = ModelLoader(self.blobs, engine_of(settings))
        self._cores = settings.cores or usable_cores()
        self._settings = settings
        self._index = index
        self._known: dict[str, _Loaded] = {}

    def embed(
        self,
        base: Base,
        digests: Sequence[str],
        stage: str,
        report: Report,
        on_save: Callable[[], None],
        *,
        exact: bool = False,
    ) -> Floats:
        """Embeds one or more images. Unless `exact`, an exemplar's may be one carried over."""
        known = self._load_shards(base)
        computed, carried = known.embeddings.computed, () if exact else known.embeddings.carried
        missing = [*dict.fromkeys(d for d in digests if d not in computed and d not in carried)]
        unsaved: dict[str, Floats] = {}
        for part, rows in self._compute(base, missing, stage, report) if missing else ():
            unsaved.update(zip(missing[part], rows, strict=True))
            if len(unsaved) >= _IMAGES_IN_A_SHARD or part.stop == len(missing):
                self._save(base, known, unsaved)
                unsaved.clear()
                on_save()
        return known.embeddings.stacked(digests)

    def estimate(self, base: Base, live: Version, digests: Iterable[str]) -> None:
        """Stores what is sooner had than an embedding: a kept image's own, or one in int8.

        Like those that a phase carries over, these serve until an idle worker replaces them.
        """
        known = self._load_shards(base)
        missing = [digest for digest in digests if digest not in known.embeddings]
        rows = self._index.review.embeddings(live, missing, taught=True)
        missing = [digest for digest in missing if digest not in rows]
        if 0 < len(missing) <= _IMAGES_IN_INT8 and (graphs := self._faster_graphs(live)):
            trunk, top = self._int8.trunk(graphs.trunk_onnx), self._int8.top(graphs.top_onnx)
            read_pixels = pixel_reader(self.blobs, base.image_size)
            with self._threads(len(missing)) as threads:
                found = threads.map(lambda key: top(trunk(read_pixels([key])))[0], missing)
                rows.update(zip(missing, found, strict=True))
        if rows:
            self._save(base, known, rows, carried=True)

    def stored(self, base: Base) -> Embeddings:
        """What needs no computing. It is shared, so the caller must not change it."""
        return self._load_shards(base).embeddings

    def _faster_graphs(self, live: Version) -> VariantGraphs | None:
        """The version's variant, if a service that shares this work folder has timed it so."""
        variant = self._index.variants.of(live)
        if self._settings.precision == "float32" or not (graphs := variant and variant.servable):
            return None
        ratio = Timings(self._settings.work_dir / "timings").find(graphs) or 1
        return graphs if ratio >= _WORTH_IT and not self.loader.engine.has_gpu else None

    def _save(
        self, base: Base, known: _Loaded, rows: dict[str, Floats], *, carried: bool = False
    ) -> None:
        shard = store_shard(self._index, self.blobs, [*rows], np.stack([*rows.values()]))
        self._index.shards.add(base, shard, carried=carried)
        known.shards.add(shard)
        (known.embeddings.carried if carried else known.embeddings.computed).update(rows)

    def _threads(self, images: int) -> ThreadPoolExecutor:
        """Many images give way to another classifier's few."""
        niceness = PHASE_NICENESS if images > _MANY_IMAGES else 0
        return ThreadPoolExecutor(self._cores, "embed", give_way, (niceness,))

    def _compute(
        self, base: Base, digests: list[str], stage: str, report: Report
    ) -> Iterator[tuple[slice, Floats]]:
        """Computes embeddings, in batches that leave no core without its share."""
        trunk, top = self.loader.trunk(base.trunk_onnx), self.loader.top(base.top_onnx)
        read_pixels = pixel_reader(self.blobs, base.image_size)
        # The folder is the one that a phase reads, so it does not run the trunk again.
        activations = ArrayCache(
            trunk_cache(self._settings, base) / "activations",
            lambda keys: trunk(read_pixels(keys)),
        )
        cores = self._cores
        together = min(batch_size_for(trunk, top, base.image_size), math.ceil(len(digests) / cores))
        with self._threads(len(digests)) as threads:
            for part in chunks(len(digests), _RUNS_FOR_A_CORE * cores * together, stage, report):
                keys = digests[part]
                runs = (keys[at : at + together] for at in range(0, len(keys), together))
                rows = threads.map(lambda run: top(activations.read(run)), runs)
                yield part, np.concatenate(list(rows))

    def _load_shards(self, base: Base) -> _Loaded:
        key, shards = base.trunk_onnx + base.top_onnx, self._index.shards
        estimates = shards.of(base, carried=True)
        listed = shards.of(base) | estimates
        known = self._known.pop(key, _Loaded())
        if not known.shards <= listed:  # an erasure has replaced one
            known = _Loaded()
        self._known[key] = known
        for stale in list(self._known)[:-_BASES_IN_MEMORY]:
            del self._known[stale]
        for shard in sorted(listed - known.shards):
            carried = shard in estimates
            if (data := self.blobs.find(shard)) is None:
                log.warning("The embeddings in %s are damaged; computing them again", shard)
                shards.discard(base, shard, carried=carried)
            else:
                rows = known.embeddings.carried if carried else known.embeddings.computed
                rows.update(unpack_shard(data))
                known.shards.add(shard)
        return known
