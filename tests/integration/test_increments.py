"""Steps that cost by what is new, with real phases on a tiny transformer."""

import threading

import pytest

from everclass_core.blobs.shard_files import remove_from_shards
from everclass_core.blobs.store import Store
from everclass_core.index.actions import edits
from everclass_core.index.actions.uploads import add_batch
from everclass_core.index.catalog.arrivals import Upload
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.jobs.claims import needs_worker
from everclass_core.records.jobs import Lane
from everclass_training.learning.progress import silent
from everclass_training.worker.child.messages import Event
from everclass_training.worker.child.phase import run_phase
from everclass_training.worker.child.start import run_start
from everclass_training.worker.lanes.head_lane import HeadLane
from everclass_training.worker.lanes.phase_lane import PhaseLane
from everclass_training.worker.lanes.runner import Runner
from everclass_training.worker.publishing.embeddings import Embedder
from tests.support.learning import recipe_file
from tests.support.pictures import shades

RECIPE = "[schedule]\nfirst_epochs = 2\nlater_epochs = 1\nlater_lr_factor = 0.01\n"
BUDGET = "[increment]\nreplay = 4\nembed = 2\n"


class Worker:
    """Both lanes, with the phase in this process."""

    def __init__(self, settings, index, folder):
        recipe = str(recipe_file(folder, "default", RECIPE + BUDGET))
        self.settings, self.index = settings.model_copy(update={"recipe": recipe}), index
        self.blobs, self.phases, self._shades = Store(settings), 0, 0
        lane = PhaseLane(self.settings, index, self._child)
        lane.settle_recipe()
        work = {Lane.HEAD: HeadLane(settings, index).work, Lane.PHASE: lane.work}
        self._runners = {
            each: Runner(settings, index, each, work[each], threading.Event()) for each in work
        }

    def _child(self, request, watch):
        if request.start:
            return Event(start=run_start(request.start, self.settings))
        self.phases += 1
        return Event(phase=run_phase(request.phase, self.settings, silent, lambda: None))

    def upload(self, split="train", **counts):
        uploads = []
        for colour, count in counts.items():
            self._shades += count
            for data in shades(colour, range(self._shades - count, self._shades)):
                uploads.append(Upload(str(len(uploads)), colour, self.blobs.put(data), len(data)))
        add_batch(self.index, uploads, [], split, "test")

    def drain(self, *lanes):
        for lane in lanes:
            self._runners[lane].drain(lambda: None)

    def learn(self, **counts):
        """Returns the job, as soon as its full version is live."""
        self.upload(**counts)
        self.drain(Lane.HEAD, Lane.PHASE)
        job = self.index.jobs[len(self.index.jobs)]
        assert (job.state, job.full.outcome) == ("succeeded", "promoted"), job.error
        return job

    @property
    def scores(self):
        return self.index.evaluations[self.index.current.get()]

    @property
    def embeddings(self):
        base = self.index.bases[self.index.live_version().base]
        return Embedder(self.settings, self.index).stored(base)


@pytest.fixture
def worker(settings, index, tmp_path):
    worker = Worker(settings, index, tmp_path)
    assert worker.learn(red=20, green=20).plan is None
    return worker


def test_an_easy_class_needs_no_phase_and_a_later_phase_takes_it_in(worker, index):
    top = index.live_version().top_onnx
    job = worker.learn(blue=20)
    assert (job.plan.phase, "17 new images right" in job.plan.reason) == ("none", True)
    assert (worker.phases, index.live_version().top_onnx) == (1, top)
    assert (index.live_version().kind, worker.scores.provisional) == ("full", False)
    assert [len(keys) for keys in index.exemplars(index.bases[2]).values()] == [5, 5, 5]

    edits.remove_class(index, Catalog(index).by_identity()["red"].id, "test")
    assert (worker.learn(yellow=7).plan.phase, worker.phases) == ("short", 2)
    worker.drain(Lane.HEAD)
    assert [each.label for each in index.live_version().classes] == ["green", "blue", "yellow"]
    assert (worker.scores.accuracy.all.value, worker.scores.accuracy.all.n) == (1, 7)


def test_a_version_goes_live_on_a_sample_and_idle_workers_make_up_for_it(worker, index):
    worker.learn(blue=7)
    live, embeddings = index.current.get(), worker.embeddings
    assert (worker.scores.provisional, worker.scores.accuracy.all.n) == (True, 2 + 1)
    assert (len(embeddings.carried), needs_worker(index, Lane.HEAD)) == (10 - 4 - 2, True)

    erased = next(iter(embeddings.carried))
    remove_from_shards(index, worker.blobs, {erased})
    assert erased not in worker.embeddings

    worker.upload(yellow=7)
    worker.drain(Lane.HEAD)  # a job that waits for its phase comes first
    assert (index.current.get(), worker.scores.provisional) == (live + 1, True)
    assert not needs_worker(index, Lane.HEAD)

    worker.drain(Lane.PHASE, Lane.HEAD)
    assert (index.current.get(), worker.scores.provisional) == (live + 2, False)
    assert worker.scores.accuracy.all.n == 3 + 3 + 1 + 1
    assert worker.embeddings.carried.keys() <= worker.embeddings.computed.keys()
    assert not needs_worker(index, Lane.HEAD)


def test_a_batch_of_test_images_is_scored_whole(worker):
    worker.learn(blue=7)
    worker.upload("test", red=10, green=10)
    worker.drain(Lane.HEAD)
    assert (worker.scores.provisional, worker.scores.accuracy.all.n) == (False, 21)
