"""The worker's two lanes, driven by hand. Only the torch child is replaced, by the colour model."""

import shutil
import threading
from pathlib import Path

import numpy as np

from everclass_core.blobs.shard_files import pack_shard
from everclass_core.blobs.store import Store
from everclass_core.imaging.decoding import decode
from everclass_core.index.actions.uploads import add_batch
from everclass_core.index.catalog.arrivals import Upload
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.jobs.claims import needs_worker
from everclass_core.index.transactions.index import Index
from everclass_core.index.versions.publishing import set_start
from everclass_core.inference.head import LinearHead
from everclass_core.inference.loading import ModelLoader
from everclass_core.records.jobs import Lane
from everclass_core.records.versions import UNNUMBERED
from everclass_training.worker.child.messages import Event, PhaseResult, StartResult
from everclass_training.worker.lanes.head_lane import HeadLane
from everclass_training.worker.lanes.phase_lane import PhaseLane
from everclass_training.worker.lanes.runner import Runner
from tests.support.pictures import COLOURS, shades, swatch
from tests.support.state import colour_base, colour_head

EXEMPLARS = 3


def _copy_state(source, target):
    old, new = (f"{each.settings.namespace}:" for each in (source, target))
    redis, database = source.index.keyspace.redis, target.index.keyspace.redis.client_info()["db"]
    with redis.pipeline() as pipeline:
        for key in redis.keys(f"{old}*"):
            pipeline.copy(key, new + key.removeprefix(old), str(database), replace=True)
        pipeline.execute()
    for place in ("blob_url", "work_dir"):
        ends = (Path(getattr(e.settings, place), e.settings.namespace) for e in (source, target))
        shutil.copytree(*ends, dirs_exist_ok=True)


class Lanes:
    def __init__(self, settings, like=None, **start):
        """With `like`, they begin as a copy of those lanes."""
        self.settings, self.index, self.blobs = settings, Index(settings), Store(settings)
        if like:
            _copy_state(like, self)
        self.start = like.start if like else set_start(self.index, colour_base(self.blobs, **start))
        self.requests = list(like.requests) if like else []
        self._shades = like._shades if like else 0
        self._meanwhile = []
        self._changes = {}
        phases = PhaseLane(settings, self.index, self._child)
        # No real recipe describes the colour model, so a rebuild is handed its start.
        phases._settle = lambda *_: StartResult(recipe=self.start.recipe, start=self.start)
        work = {
            Lane.HEAD: HeadLane(settings, self.index).work,
            Lane.PHASE: phases.work,
        }
        self._runners = {
            lane: Runner(settings, self.index, lane, work[lane], threading.Event()) for lane in work
        }

    def upload(self, split="train", **classes):
        """A class is a count of its colour's shades, or (colour, count) under another name."""
        uploads = []
        for label, wanted in classes.items():
            colour, count = wanted if isinstance(wanted, tuple) else (label, wanted)
            self._shades += count
            for data in shades(colour, range(self._shades - count, self._shades)):
                uploads.append(
                    Upload(f"{label}/{len(uploads)}", label, self.blobs.put(data), len(data))
                )
        return add_batch(self.index, uploads, [], split, "test")

    def quick(self):
        self._runners[Lane.HEAD].drain(lambda: None)
        return self.index.live_version()

    def phase(self, meanwhile=None, **changes):
        """`meanwhile` runs while the first phase trains; `changes` spoil each phase's base."""
        self._meanwhile, self._changes = [meanwhile] if meanwhile else [], changes
        self._runners[Lane.PHASE].drain(lambda: None)
        return self.index.live_version()

    def learn(self, **classes):
        self.upload(**classes)
        self.quick()
        return self.phase()

    def learn_all(self):
        """Until neither lane has anything to do."""
        for _ in range(10):
            if not any(needs_worker(self.index, lane) for lane in Lane):
                return self.index.live_version()
            self.quick()
            self.phase()
        raise AssertionError("the work never ends")

    def id(self, label):
        return Catalog(self.index).by_identity()[label].id

    def labels(self):
        return [each.label for each in self.index.live_version().classes]

    def has_own_head(self, version):
        """Whether it serves the layer that its base's phase made."""
        heads = (version.head, self.index.bases[version.base].head)
        return np.array_equal(*(LinearHead.from_bytes(self.blobs.get(h)).weight for h in heads))

    def answers(self, *colours):
        model = ModelLoader(self.blobs, "cpu").load(self.index.live_version())
        pixels = np.stack([decode(swatch(colour), 8) for colour in colours])
        best = model.head.probabilities(model.embed(pixels)).argmax(axis=1)
        return [model.version.classes[at].label for at in best]

    def _mean_colours(self, digests):
        return np.float32([decode(self.blobs.get(each), 8).mean(axis=(0, 1)) for each in digests])

    def _child(self, request, watch):
        self.requests.append(phase := request.phase)
        while self._meanwhile:
            self._meanwhile.pop()()
        members = {class_id: list(keys) for class_id, keys in phase.exemplars.items()}
        for digest, class_id in phase.images.items():
            members.setdefault(class_id, []).insert(0, digest)
        exemplars = {class_id: keys[:EXEMPLARS] for class_id, keys in members.items()}
        firsts = self._mean_colours(keys[0] for keys in exemplars.values())
        colours = [min(COLOURS, key=lambda name: abs(at - COLOURS[name]).sum()) for at in firsts]
        base = phase.parent.but(
            id=UNNUMBERED,
            parent=phase.parent.id,
            head=colour_head(self.blobs, colours),
            phases=phase.parent.phases + 1,
            classes=list(exemplars),
            absorbed=phase.absorbed,
        )
        digests = [digest for keys in exemplars.values() for digest in keys]
        shard = self.blobs.put(pack_shard(digests, self._mean_colours(digests)))
        result = PhaseResult(
            base=base.but(**self._changes), exemplars=exemplars, embeddings=shard, device="none"
        )
        return Event(phase=result)
