"""Uploads, workers and operators in seeded random order, checked against what must always hold."""

import random
from collections import Counter
from contextlib import suppress

import pytest

from everclass_core.collector import collect
from everclass_core.errors import EverclassError
from everclass_core.index import claims, control, edits
from everclass_core.index.catalog import Catalog
from everclass_core.index.jobs import unfinished_jobs
from everclass_core.index.retention import needed_blobs
from everclass_core.records import Rebuild
from tests.support.lanes import Lanes
from tests.support.pictures import COLOURS
from tests.support.state import roll_back


class Operator:
    def __init__(self, lanes, settings, seed):
        self.eager = settings.model_copy(update={"keep_versions": 3, "collect_after_seconds": 1e-6})
        self.lanes, self.index, self.random = lanes, lanes.index, random.Random(seed)

    def act(self):
        index, pick = self.index, self.random.choice

        def some(table):
            return self.random.randint(max(1, len(table) - 5), max(1, len(table)))

        def image():
            return pick(index.class_images(some(index.classes)) or ["none"])

        def promote():
            version = index.versions[some(index.versions)]
            control.promote_by_hand(index, version, index.live_version(), "test")

        actions = [
            *[self.upload] * 4,
            *[self.lanes.quick] * 4,
            lambda: roll_back(index),
            promote,
            lambda: edits.withdraw_batch(index, some(index.batches), "test"),
            lambda: edits.remove_class(index, some(index.classes), "test"),
            lambda: edits.merge_classes(index, some(index.classes), some(index.classes), "test"),
            lambda: edits.rename_class(index, some(index.classes), pick("abc"), "test"),
            lambda: edits.relabel_image(index, image(), pick([None, *COLOURS]), "test"),
            lambda: control.set_paused(index, self.random.random() < 0.4, "test"),
            lambda: control.cancel(index, some(index.jobs), "test"),
            lambda: control.retry(index, some(index.jobs), "test"),
            self.crash,
            self.collect,
            lambda: control.rebuild(index, Rebuild(), "test"),
        ]
        with suppress(EverclassError):
            pick(actions)()
        check_live(index)

    def crash(self):
        """A worker takes some jobs and is never heard of again."""
        if held := claims.claim(self.index, lane := self.random.choice(["quick", "full"]), 60):
            claims.note_checkpoint(self.index, held)
            self.index.redis.delete(self.index.lease_key(lane))

    def collect(self):
        for _ in range(2):
            collect(self.eager, self.index, self.lanes.blobs)
        assert needed_blobs(self.index) <= self.lanes.blobs.digests()

    def upload(self):
        colours = self.random.sample(list(COLOURS), self.random.randint(1, 2))
        split = "test" if self.random.random() < 0.1 else "train"
        self.lanes.upload(split, **{each: self.random.choice([1, 2, 8]) for each in colours})


def check_live(index):
    """The live version never shows what an operator took away or renamed."""
    if live := index.live_version():
        catalog = Catalog(index)
        assert [each.label for each in live.classes] == [
            catalog.existing(each.id).label for each in live.classes
        ]
        assert catalog.in_use(live.covers) == live.covers
        assert set(live.rows) - {None} == {each.id for each in live.classes}


def check_settled(index):
    catalog, live = Catalog(index), index.live_version()
    assert not any(claims.needs_worker(index, lane) for lane in ("quick", "full"))
    assert [job.error for job in index.jobs.all() if job.state == "failed"] == []
    assert not any(w.code == "damaged_image" for job in index.jobs.all() for w in job.warnings)
    in_use = catalog.in_use(catalog.batches)
    counted = Counter(catalog.class_in_use(image) for image in index.images.all())
    assert catalog.image_counts() == {each: n for each, n in counted.items() if each}
    if live is None:
        assert len(catalog.training_counts(in_use)) < 2
        return
    assert unfinished_jobs(index) == []
    assert {each.id for each in live.classes} == catalog.training_counts(in_use).keys()
    base = index.bases[live.base]
    for batch in (catalog.batches[each] for each in in_use):
        if batch.training_by_class:
            assert batch.id in live.covers
            assert batch.id in base.absorbed or batch.state == "head-only" or base.frozen


@pytest.mark.parametrize("seed", range(16))
def test_the_model_ends_up_knowing_exactly_the_catalog(settings, index, seed):
    start = [{}, {}, {"pretrained": False}, {"frozen": True}][seed % 4]
    lanes = Lanes(settings, **start)
    operator = Operator(lanes, settings, seed)
    for _ in range(4):
        for _ in range(20):
            if operator.random.random() < 0.2:
                lanes.phase(meanwhile=lambda: [operator.act() for _ in range(3)])
                check_live(index)
            else:
                operator.act()
        control.set_paused(index, False, "test")
        for _ in range(3):
            lanes.quick()
            lanes.phase()
        lanes.quick()
        check_settled(index)
        assert not index.redis.exists(index.lease_key("quick"), index.lease_key("full"))
