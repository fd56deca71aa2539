"""Keeps the live version's variants made and judged, behind the lanes, which never wait for it."""

import functools
import logging
import threading
from collections import defaultdict
from collections.abc import Collection
from datetime import timedelta

import numpy as np
from redis import RedisError

from everclass_core.blobs.store import Store
from everclass_core.cache.arrays import ArrayCache
from everclass_core.cache.work_files import cache_root, forget_images
from everclass_core.errors import DamagedBlob, EverclassError
from everclass_core.index.jobs.queue import open_jobs
from everclass_core.index.stores.analyses import Hold
from everclass_core.index.stores.damage_reports import DamageReports
from everclass_core.index.stores.erasures import Erasures
from everclass_core.index.transactions.index import Index
from everclass_core.inference.engine import Engine, Graph
from everclass_core.inference.head import Floats, LinearHead, VersionHead
from everclass_core.inference.loading import ModelLoader
from everclass_core.process.machine import PHASE_NICENESS, give_way, return_freed_memory
from everclass_core.records.record import utc_now
from everclass_core.records.variants import Variant, VariantGraphs, VariantVerdict
from everclass_core.records.versions import Base, Version
from everclass_core.settings import Settings
from everclass_training.recipes.recipe import builtin_names
from everclass_training.worker.lanes.heartbeat import Stopping
from everclass_training.worker.variants import gate
from everclass_training.worker.variants.making import GraphMaker, Load, NoVariant
from everclass_training.worker.variants.sample import sample
from everclass_training.worker.workspace import engine_of, pixel_reader

log = logging.getLogger(__name__)

_SHORT_PHASE = timedelta(seconds=20)

_Embeddings = dict[tuple[str, str, str], Floats]  # by trunk, top and image


class VariantKeeper:
    """Makes the live version's variants, and stores the gate's verdict on each."""

    def __init__(self, settings: Settings, index: Index, stopping: threading.Event) -> None:
        self._settings = settings
        self._index = index
        self._stopping = stopping
        self._blobs = Store(settings)
        self._maker = GraphMaker(self._blobs)
        self._embeddings: dict[str, _Embeddings] = defaultdict(dict)  # by dtype

    @functools.cached_property
    def _engines(self) -> dict[str, Engine]:
        """The dtypes that are made, each with the engine on which it is judged.

        A CPU computes most of a float16 graph in float32, so only a GPU shows what that loses.
        """
        pinned, any_device = self._settings.precision, engine_of(self._settings)
        engines = {
            "float16": any_device,
            "int8": Engine("cpu") if any_device.has_gpu else any_device,
        }
        if pinned in engines:
            return {pinned: engines[pinned]}
        return engines if any_device.has_gpu else {"int8": engines["int8"]}

    def follow(self) -> None:
        """Updates the variants at low priority. Call it often, from a thread of its own."""
        give_way(PHASE_NICENESS)
        if not self._is_about_to_be_replaced():
            self.update()

    def _is_about_to_be_replaced(self) -> bool:
        """Whether a phase is under way for a new head on graphs that have been judged before."""
        index, live = self._index, self._index.live_version()
        if live is None or live.kind != "quick" or utc_now() - live.created_at > _SHORT_PHASE:
            return False
        judged = all(index.variants.of(live, dtype) for dtype in self._engines)
        return judged and any(job.awaits == "full" for job in open_jobs(index))

    def update(self) -> None:
        for dtype in self._engines:
            self._update(dtype)

    def _update(self, dtype: str) -> None:
        index = self._index
        if (live := index.live_version()) is None:
            return
        former, revision = index.variants.of(live, dtype), index.revision()
        if former and _is_current(former, live, revision):
            return
        base, known = index.bases[live.base], former.graphs if former else None
        with index.variants.lock() as hold:
            if not hold():
                return
            try:
                graphs, verdict = self._judge(live, base, dtype, known, hold)
                variant = Variant(graphs=graphs, verdict=verdict, revision=revision)
            except NoVariant as why:
                verdict = gate.not_judged(live, dtype, str(why))
                variant = Variant(graphs=None, verdict=verdict, revision=revision, final=True)
            except DamagedBlob as error:
                DamageReports(index).add([error.digest])
                raise
            finally:
                return_freed_memory()
            index.variants.put(live, variant)
        if not verdict.passed:
            self._maker.start_afresh()
        log.info("Version %d: %s", live.id, verdict.message)

    def inspect(self) -> None:
        """Discards any variant with a bad blob, so that it is made again."""
        variants = self._index.variants
        variants.discard_using({each for each in variants.blobs() if not self._blobs.find(each)})

    def _judge(
        self, version: Version, base: Base, dtype: str, graphs: VariantGraphs | None, hold: Hold
    ) -> tuple[VariantGraphs | None, VariantVerdict]:
        if not _allows_variants(base):
            raise NoVariant(f"The recipe asks for {base.dtype}.")
        images = sample(self._index, version)
        if len(images) < gate.MIN_IMAGES:
            return graphs, gate.too_few_images(version, dtype, len(images))

        loader = ModelLoader(self._blobs, self._engines[dtype])

        @functools.cache
        def load(digest: str) -> Graph:
            hold()
            return loader.graph(digest)

        try:
            graphs = graphs or self._maker.make(load, base, dtype, self._trunk(base, dtype))
        except (NoVariant, EverclassError, OSError, MemoryError, RedisError):
            raise
        except Exception as error:  # those of ONNX and ONNX Runtime share no base class
            log.exception("Cannot make %s graphs", dtype)
            raise NoVariant(
                f"No {dtype} graphs could be made ({type(error).__name__}): see a worker's log."
            ) from error
        pairs = (base.trunk_onnx, base.top_onnx), (graphs.trunk_onnx, graphs.top_onnx)
        known = self._embeddings[dtype]
        readable = self._embed(known, pairs, images, base.image_size, load, hold)
        exact, cheap = (np.array([known[*p, key] for key in readable]) for p in pairs)
        head = VersionHead.of(version, LinearHead.from_bytes(self._blobs.get(version.head)))
        judged = [images[key] for key in readable]
        return graphs, gate.judge(version, head, judged, exact, cheap, dtype)

    def _trunk(self, base: Base, dtype: str) -> str | None:
        """Finds the trunk that was made for an earlier top."""
        for key, variant in self._index.variants.all().items():
            if (
                variant.graphs
                and variant.verdict.precision == dtype
                and key.startswith(base.trunk_onnx)
            ):
                return variant.graphs.trunk_onnx
        return None

    def _embed(
        self,
        known: _Embeddings,
        pairs: Collection[tuple[str, str]],
        images: Collection[str],
        size: int,
        load: Load,
        hold: Hold,
    ) -> list[str]:
        """Brings `known` up to date, and returns the images that can be read."""
        wanted = [(trunk, top, image) for trunk, top in pairs for image in images]
        for stale in known.keys() - wanted:
            del known[stale]
        read_pixels, erasures = pixel_reader(self._blobs, size), Erasures(self._index)
        seen = len(erasures)

        def activations(trunk: str) -> ArrayCache:
            # For the float32 trunk this is the lanes' own cache, which has most of them.
            folder = cache_root(self._settings) / trunk[:32] / "activations"
            return ArrayCache(folder, lambda keys: load(trunk)(read_pixels(keys)))

        try:
            for trunk, top, image in (key for key in wanted if key not in known):
                if self._stopping.is_set():
                    raise Stopping
                hold()
                try:
                    known[trunk, top, image] = load(top)(activations(trunk).read([image]))[0]
                except DamagedBlob as error:
                    if error.digest != image:
                        raise
        finally:  # it may have cached what an erasure had just removed
            forget_images(self._settings, erasures.images(after=seen))
        return [image for image in images if all((*pair, image) in known for pair in pairs)]


def _is_current(variant: Variant, live: Version, revision: int) -> bool:
    may_have_more_images = variant.verdict.n < gate.MIN_IMAGES and variant.revision != revision
    return variant.final or (variant.verdict.version == live.id and not may_have_more_images)


def _allows_variants(base: Base) -> bool:
    """Whether the recipe leaves the dtype open. A built-in one said float32 before `auto`."""
    asked = base.recipe.get("backbone", {}).get("precision", "auto")
    return bool(
        asked == "auto" or (asked == "float32" and base.recipe.get("name") in builtin_names())
    )
