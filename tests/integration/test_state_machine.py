"""Any order of actions ends right: the real index and lanes, beside a plain model of the catalog.

Operators act between a worker's steps and in the middle of them, leases expire, replies from Redis
are lost, Redis is emptied and the store is away. `STEPS=100000` makes a long run.
"""

import itertools
import logging
import os
import shutil
import uuid
from collections import Counter, defaultdict
from pathlib import Path

import hypothesis
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from everclass_core.blobs.index_copy import save_copy
from everclass_core.blobs.store import Mismatch
from everclass_core.index.actions.feedback import close_overdue
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.splits import training_images
from everclass_core.index.jobs.queue import unfinished_jobs
from everclass_core.index.transactions import dump
from everclass_core.index.versions import publishing
from everclass_core.index.versions.freshness import pending_work
from everclass_core.index.versions.retention import needed_blobs
from everclass_core.maintenance.collector import collect
from everclass_core.maintenance.restore import restore
from everclass_training.worker.publishing import publisher
from tests.support.lanes import Lanes
from tests.support.losses import empty_redis, unmounted
from tests.support.operator import ARGUMENTS, Operator, actions
from tests.support.redis_faults import lost_replies

STEPS = int(os.environ.get("STEPS", 1000))
FIRST_SEED = int(os.environ.get("SEED", 0))

STARTS = [{}, {"frozen": True}, {"pretrained": False}]
LOST_REPLIES = st.sampled_from([0, 0, 0, 1, 2])
INTERRUPTIONS = st.lists(actions(*ARGUMENTS), max_size=3)


class Machine(RuleBasedStateMachine):
    def __init__(self, settings, counts, errors):
        super().__init__()
        name = uuid.uuid4().hex
        self.folder = Path(settings.blob_url) / name
        own = {"namespace": name, "blob_url": str(self.folder), "work_dir": self.folder / "work"}
        eager = {"keep_versions": 6, "collect_after_seconds": 1e-6, "cores": 1}
        self.settings = settings.model_copy(update=own | eager)
        self.counts, self.errors, self.patches = counts, errors, pytest.MonkeyPatch()
        self.versions, self.fitted_to, self.before_commit = {}, defaultdict(list), []
        self.lanes = None
        errors.clear()

    @initialize(start=st.sampled_from(STARTS), learned=st.sampled_from([True, True, False]))
    def begin(self, start, learned):
        self.lanes = Lanes(self.settings, **start)
        self.index, self.operator = (
            self.lanes.index,
            Operator(self.settings, self.lanes.index, self.lanes.blobs),
        )
        self.model = self.operator.model
        self._watch_the_publisher()
        if learned:
            self.operator.upload([(each, None, 0, 6) for each in ("red", "green", "blue")], "train")
            self.lanes.learn_all()

    def teardown(self):
        self.patches.undo()
        if self.lanes:
            empty_redis(self.settings)
            shutil.rmtree(self.folder)

    @rule(what=actions("upload", "upload", "send_again", "feedback"), lost=LOST_REPLIES)
    def send(self, what, lost):
        self._operate(what, lost)

    @rule(what=actions("upload"), before_commit=INTERRUPTIONS)
    def teach_quickly(self, what, before_commit):
        self._operate(what)
        self._work(self.lanes.quick, before_commit)

    @rule(what=actions("upload"), training=actions(*ARGUMENTS), before_commit=INTERRUPTIONS)
    def teach_fully(self, what, training, before_commit):
        self.teach_quickly(what, [])
        self.phase_lane([training], False, before_commit, 0)

    @rule(what=actions("withdraw", "retry", "cancel"), lost=LOST_REPLIES)
    def undo(self, what, lost):
        self._operate(what, lost)

    @rule(what=actions("pause", "promote", "roll_back"), lost=LOST_REPLIES)
    def switch(self, what, lost):
        self._operate(what, lost)

    @rule(what=actions("relabel", "merge", "remove", "rename", "erase"), lost=LOST_REPLIES)
    def edit(self, what, lost):
        self._operate(what, lost)

    @rule(what=actions("rebuild", "lose_lease", "claim_and_die", "retry"), lost=LOST_REPLIES)
    def disturb(self, what, lost):
        self._operate(what, lost)

    @rule(before_commit=INTERRUPTIONS, lost=LOST_REPLIES)
    def head_lane(self, before_commit, lost):
        self._work(self.lanes.quick, before_commit, lost)

    @rule(
        training=INTERRUPTIONS,
        overtaken=st.booleans(),
        before_commit=INTERRUPTIONS,
        lost=LOST_REPLIES,
    )
    def phase_lane(self, training, overtaken, before_commit, lost):
        def meanwhile():
            self._interrupt(training)
            if overtaken:
                self.lanes.quick()

        self._work(lambda: self.lanes.phase(meanwhile), before_commit, lost)

    @rule()
    def collect_blobs(self):
        for _ in range(2):
            collect(self.settings, self.index, self.lanes.blobs)
        assert needed_blobs(self.index) | self.model.sent() <= self.lanes.blobs.digests()

    @rule(what=actions("upload", "feedback"))
    def redis_is_emptied_and_restored(self, what):
        save_copy(store := self.lanes.blobs)
        before = dump.dump(self.index), store.digests()
        empty_redis(self.settings)
        self._is_refused(what)
        assert collect(self.settings, self.index, store) == 0
        assert restore(store, None, lambda *_: None).complete
        assert (dump.dump(self.index), store.digests()) == before
        self.counts["restores"] += 1

    @rule(what=actions("upload", "feedback", "erase"))
    def the_store_is_away(self, what):
        with unmounted(self.settings):
            if self.model.sent():
                self._is_refused(what)
                with pytest.raises(Mismatch):
                    collect(self.settings, self.index, self.lanes.blobs)
                self.counts["absent stores"] += 1

    @rule()
    def once_all_work_is_done_the_model_knows_just_the_catalog(self):
        self.operator.pause(False)
        close_overdue(self.index, 0)
        self._work(self.lanes.learn_all)
        images, live = self.model.images(), self.index.live_version()
        catalog = Catalog(self.index)
        trainable = training_images(catalog, [each.id for each in catalog.batches_in_use()])
        if live is None:
            assert len(set(trainable.values())) < 2
            return
        assert (unfinished_jobs(self.index), pending_work(self.index)) == ([], None)
        known = {each.id for each in live.classes}
        assert known == set(trainable.values()) <= self.model.taught()

        def still_holds(fitted):
            heirs = {image: self.model.heirs[class_id] for image, class_id in fitted.items()}
            return all(
                images.get(i) == (heir, "train") for i, heir in heirs.items() if heir in known
            )

        assert any(map(still_holds, self.fitted_to[live.head])), "the head rests on edited images"
        tests = sum(each in known and split == "test" for each, split in images.values())
        scored = self.index.evaluations[live.id].accuracy.all
        assert tests <= (scored.n if scored else 0) <= len(images) - len(trainable)

    @invariant()
    def promise_1_each_upload_is_kept_and_counts_once(self):
        self.counts["steps"] += 1
        stored = {batch.id: batch.state != "aside" for batch in self.index.batches.all()}
        assert stored == {number: each.in_use for number, each in self.model.batches.items()}
        counted = Counter(class_id for class_id, _ in self.model.images().values())
        assert Catalog(self.index).image_counts() == counted
        while self.lanes.requests:
            phase = self.lanes.requests.pop()
            trained = [*phase.images, *itertools.chain(*phase.exemplars.values())]
            assert len(trained) == len(set(trained))

    @invariant()
    def promise_3_versions_are_complete_and_never_change(self):
        for number, text in self.index.versions.as_json(range(1, len(self.index.versions) + 1)):
            assert self.versions.setdefault(number, text) == text
        if live := self.index.live_version():
            assert all(map(self.lanes.blobs.find, (live.trunk_onnx, live.top_onnx, live.head)))
            assert set(live.rows) - {None} == {each.id for each in live.classes}
            assert len(live.covers) == len(set(live.covers))

    @invariant()
    def promise_4_what_an_operator_did_stays_done(self):
        assert self.index.paused() == self.operator.paused
        if live := self.index.live_version():
            assert all(self.model.labels.get(each.id) == each.label for each in live.classes)
            assert all(self.model.batches[number].in_use for number in live.covers)
            assert {each.id for each in live.classes} <= self.model.taught()

    @invariant()
    def promise_10_the_catalog_depends_only_on_the_batches_in_use(self):
        def read(state):
            catalog = Catalog(state)
            labels = {each.id: each.label for each in state.classes.all() if each.exists}
            return labels, {
                digest: (class_id, "test" if catalog.is_test_image(image) else "train")
                for digest, image in state.images.scan()
                if (class_id := catalog.class_in_use(image))
            }

        assert self.index.read(read) == (self.model.labels, self.model.images())

    @invariant()
    def nothing_of_an_erased_image_comes_back(self):
        assert not any(map(self.lanes.blobs.unchecked.find, self.operator.erased))
        assert not any(each.name for each in self.index.images.many(self.operator.erased).values())

    def _is_refused(self, what):
        with pytest.raises(Mismatch):
            getattr(self.operator, what[0])(*what[1:])

    def _operate(self, what, lost=0):
        with lost_replies(lost) as happened:
            self.operator.do(*what)
        self.counts.update({what[0]: 1, "lost replies": len(happened)})

    def _work(self, run, before_commit=(), lost=0):
        self.before_commit = list(before_commit)
        with lost_replies(lost) as happened:
            run()
        self.counts["lost replies"] += len(happened)
        self.before_commit = []
        if self.errors:  # a lane logs what it does not expect, these tests' assertions too
            raise self.errors[0]
        self.operator.follow_refusals()

    def _interrupt(self, actions):
        self.operator.follow_refusals()
        for what in actions:
            self.operator.do(*what)
            self.counts["interruptions"] += 1

    def _watch_the_publisher(self):
        fit, evaluate = publisher.fit, publisher.evaluate

        def noted_fit(predictor, selected):
            model = fit(predictor, selected)
            self.fitted_to[model.version.head].append(selected.images)
            return model

        def interrupted_evaluation(*arguments):
            self._interrupt([self.before_commit.pop()] if self.before_commit else [])
            return evaluate(*arguments)

        def checked(commit, *, despite_a_pause):
            def promise_4_no_automatic_promotion_drops_a_class(*arguments):
                before, result = self.index.live_version(), commit(*arguments)
                after = self.index.live_version()
                assert after == before or despite_a_pause or not self.operator.paused
                if before:
                    assert {each.id for each in before.classes} <= {e.id for e in after.classes}
                self.counts["versions"] += 1
                return result

            return promise_4_no_automatic_promotion_drops_a_class

        self.patches.setattr(publisher, "fit", noted_fit)
        self.patches.setattr(publisher, "evaluate", interrupted_evaluation)
        for name in ("publish", "publish_refit"):
            commit = checked(getattr(publishing, name), despite_a_pause=name == "publish_refit")
            self.patches.setattr(publishing, name, commit)


@pytest.fixture
def errors():
    found, handler = [], logging.Handler()
    handler.emit = lambda record: found.extend([record.exc_info[1]] if record.exc_info else [])
    logging.getLogger().addHandler(handler)
    yield found
    logging.getLogger().removeHandler(handler)


@pytest.mark.timeout(300 + STEPS)
def test_any_order_of_actions_keeps_the_promises(settings, errors):
    counts = Counter()
    options = hypothesis.settings(
        max_examples=25,
        stateful_step_count=60,
        deadline=None,
        database=None,
        phases=[hypothesis.Phase.generate],  # shrinking a run takes many minutes
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    for seed in itertools.count(FIRST_SEED):
        machine = hypothesis.seed(seed)(lambda: Machine(settings, counts, errors))
        run_state_machine_as_test(machine, settings=options)
        print(f"After seed {seed}: {dict(counts)}", flush=True)
        if counts["steps"] >= STEPS:
            break
    faults = "lost replies", "interruptions", "restores", "absent stores"
    assert all(counts[name] for name in (*ARGUMENTS, *faults, "versions"))
