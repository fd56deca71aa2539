"""A classifier with many classes and images, without the hours that learning them would take.

The catalog, the jobs, the heads and the versions are made by Everclass's own code. Two things are
made up: the stored images' embeddings, drawn around a centre for each class, and the phase, which
picks exemplars and fits a head but leaves the backbone as it is.
"""

import threading
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import safetensors.numpy

from everclass_core.blobs.files import digest_of
from everclass_core.blobs.shard_files import pack_shard
from everclass_core.blobs.store import Store
from everclass_core.cache.arrays import ArrayCache
from everclass_core.index.actions.edits import rename_class
from everclass_core.index.actions.uploads import add_batch
from everclass_core.index.catalog.arrivals import Upload
from everclass_core.index.transactions.index import Index
from everclass_core.inference.head import Floats, unit
from everclass_core.inference.loading import ModelLoader
from everclass_core.records.jobs import Lane
from everclass_core.records.versions import UNNUMBERED
from everclass_core.settings import Settings
from everclass_training.learning.heads.discriminant import Discriminant
from everclass_training.recipes.tables import recipe_for_phase
from everclass_training.worker.child.messages import Event, PhaseResult, Request
from everclass_training.worker.lanes.head_lane import HeadLane
from everclass_training.worker.lanes.phase_lane import PhaseLane
from everclass_training.worker.lanes.runner import Runner
from everclass_training.worker.workspace import trunk_cache

IMAGES_OF_A_CLASS = 50
_CLASSES_IN_A_BATCH = 10
_STEPS = 2
_IMAGES_WITH_ACTIVATIONS = 24  # twenty exemplars, and four that are held out
_SPREAD = 0.6  # of a class's images, against 1 for its centre


def fill(settings: Settings, classes: int, versions: int) -> None:
    """For an empty instance whose worker is at rest. Renames make up the number of versions."""
    filler = _Filler(settings)
    for step in np.split(np.arange(classes), _STEPS):
        for labels in np.split(step, len(step) // _CLASSES_IN_A_BATCH):
            filler.upload([f"class {number}" for number in labels])
        filler.learn()
    while (count := len(filler.index.versions)) < versions:
        rename_class(filler.index, 1, f"class 0, name {count}", "benchmark")
    filler.learn()


def fill_with_activations(settings: Settings, classes: int) -> None:
    """Also with the trunk's activations, so that a real phase can follow."""
    filler = _Filler(settings, with_activations=True)
    for step in np.split(np.arange(classes), _STEPS):
        for labels in np.split(step, len(step) // _CLASSES_IN_A_BATCH):
            filler.upload([f"class {number}" for number in labels])
        filler.learn()


class _Filler:
    def __init__(self, settings: Settings, *, with_activations: bool = False) -> None:
        self.index, self._blobs = Index(settings), Store(settings)
        start = self.index.working_base(None)
        assert start is not None
        self._start, loader = start, ModelLoader(self._blobs, "cpu")
        blank = np.zeros((1, start.image_size, start.image_size, 3), np.uint8)
        self._top, self._blank = loader.top(start.top_onnx), loader.trunk(start.trunk_onnx)(blank)
        self._width = self._top(self._blank).shape[1]
        self._cache = trunk_cache(settings, start) / "activations" if with_activations else None
        self._random = np.random.default_rng(0)
        self._embeddings: dict[str, Floats] = {}
        quick, phases = (
            HeadLane(settings, self.index),
            PhaseLane(settings, self.index, self._phase),
        )
        self._runners = [
            Runner(settings, self.index, Lane.HEAD, quick.work, threading.Event()),
            Runner(settings, self.index, Lane.PHASE, phases.work, threading.Event()),
        ]

    def upload(self, labels: list[str]) -> None:
        uploads, points = [], []
        for label in labels:
            count = _IMAGES_WITH_ACTIVATIONS if self._cache else IMAGES_OF_A_CLASS
            names = [f"{label}/{number}.jpg" for number in range(count)]
            uploads += [Upload(name, label, digest_of(name.encode())) for name in names]
            centre, *offsets = self._random.standard_normal((len(names) + 1, self._width))
            if self._cache:
                centre = self._store_activations(self._cache, uploads[-count:])
            points += [np.float32(centre + _SPREAD * offset) for offset in offsets]
        digests = [upload.digest for upload in uploads]
        self._embeddings.update(zip(digests, points, strict=True))
        self.index.shards.add(self._start, self._shard(digests))
        add_batch(self.index, uploads, [], "train", "benchmark")

    def _store_activations(self, folder: Path, uploads: list[Upload]) -> Floats:
        """The same for all of a class. Returns their embedding, at the scale of a drawn centre."""
        token = self._random.standard_normal(self._blank.shape[-1])
        one = np.broadcast_to(token, self._blank.shape).astype(self._blank.dtype)
        ArrayCache(folder, lambda keys: one.repeat(len(keys), axis=0)).read(
            [each.digest for each in uploads]
        )
        centre: Floats = unit(self._top(one))[0] * np.float32(self._width**0.5)
        return centre

    def learn(self) -> None:
        for runner in self._runners:
            runner.drain(lambda: None)

    def _shard(self, digests: list[str]) -> str:
        return self._blobs.put(pack_shard(digests, self._points(digests)))

    def _points(self, digests: list[str]) -> Floats:
        return np.stack([self._embeddings[digest] for digest in digests])

    def _phase(self, request: Request, watch: Callable[[Event], None]) -> Event:
        phase = request.phase
        assert phase is not None
        recipe = recipe_for_phase(phase.recipe, phase.parent, cuda=False)
        members = defaultdict(list, phase.exemplars)
        for digest, class_id in phase.images.items():
            members[class_id].append(digest)
        quota = recipe.exemplars.quota(len(members))
        exemplars = {class_id: digests[:quota] for class_id, digests in members.items()}
        digests = [digest for each in exemplars.values() for digest in each]
        rows = np.array([row for row, each in enumerate(exemplars.values()) for _ in each])
        points, spec = unit(self._points(digests)), recipe.head
        head = Discriminant.fit(points, rows, len(exemplars), spec.shrinkage, spec.scale).head()
        learner = safetensors.numpy.load(self._blobs.get(phase.parent.learner_weights))
        base = phase.parent.but(
            learner_weights=self._blobs.put(
                safetensors.numpy.save(learner | {"head.weight": head.means})
            ),
            trained_classes=None,
            recipe=recipe.model_dump(),
            id=UNNUMBERED,
            parent=phase.parent.id,
            head=self._blobs.put(head.to_bytes()),
            phases=phase.parent.phases + 1,
            classes=list(exemplars),
            absorbed=phase.absorbed,
        )
        shard = self._shard(digests)
        return Event(phase=PhaseResult(base=base, exemplars=exemplars, embeddings=shard, device=""))
