"""The one way from a base to a version: select, fit, calibrate, evaluate, gate, commit."""

import itertools
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.samples import Exemplars, samples_of
from everclass_core.index.catalog.splits import HeldOut
from everclass_core.index.catalog.uses import KnownUses
from everclass_core.index.jobs.claims import Claim, WarningsByBatch, is_idle, take_priority
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import State
from everclass_core.index.versions import publishing
from everclass_core.index.versions.freshness import is_provisional, pending_work
from everclass_core.index.versions.publishing import Candidate, Outdated, Snapshot
from everclass_core.records.jobs import Lane
from everclass_core.records.record import utc_now
from everclass_core.records.scores import Evaluation
from everclass_core.records.versions import Base
from everclass_core.settings import Settings
from everclass_training.worker.publishing import gate, selection
from everclass_training.worker.publishing.backlog import Postponed
from everclass_training.worker.publishing.class_losses import ClassLoss, class_losses, classes_near
from everclass_training.worker.publishing.class_warnings import (
    dropped_head,
    fallen_classes,
    unpredicted_classes,
    unready_classes,
)
from everclass_training.worker.publishing.evaluation import evaluate
from everclass_training.worker.publishing.fitting import (
    calibrate,
    fit,
    have_same_head,
    with_promise,
)
from everclass_training.worker.publishing.look_alikes import look_alike_warnings
from everclass_training.worker.publishing.predictor import Predictor
from everclass_training.worker.publishing.selection import FittingSet, Model, NewClasses, ScoringSet

log = logging.getLogger(__name__)

_IMAGES_BETWEEN_LOOKS = 64  # for a job or an edit, to which the backlog gives way
_EXACT_ATTEMPTS = 2  # after these, an edit that comes in between is applied and not waited out


@dataclass(frozen=True)
class _ForPublishing:
    snapshot: Snapshot
    live: Model | None
    fitting: FittingSet
    scoring: ScoringSet
    gate_images: dict[str, HeldOut]
    gate_exemplars: dict[str, int]
    new_classes: NewClasses | None
    changed_classes: set[int]


@dataclass(frozen=True)
class _ForCatchingUp:
    snapshot: Snapshot
    live: Model
    scoring: ScoringSet
    refit: tuple[FittingSet, ScoringSet] | None
    provisional: bool


class Publisher:
    def __init__(
        self,
        settings: Settings,
        index: Index,
        predictor: Predictor,
        claim: Claim,
        known: KnownUses | None = None,
    ) -> None:
        self._known = known
        self._settings = settings
        self._index = index
        self._predictor = predictor
        self._claim = claim

    def publish(self, base: Base | None = None, exemplars: Exemplars | None = None) -> None:
        """The claim's batches on `base` or, for a quick version, on whichever base is live."""
        self._until_committed(partial(self._publish, base, exemplars))

    def catch_up(self) -> None:
        """Do whatever the live version needs in order to match the catalog."""
        self._until_committed(self._catch_up)

    def work_off_backlog(self) -> None:
        """Embed what the live version went ahead of, and score it on all. Unless a job waits for
        these scores, this stops as soon as there is other work."""
        if (selected := self._index.read(_select_backlog)) is None:
            return
        live, scoring, digests = selected
        missing = self._predictor.not_computed(live.base, digests)
        for at in range(0, len(missing), _IMAGES_BETWEEN_LOOKS):
            if not self._claim.jobs and not self._goes_on_with(live):
                return
            self._predictor.points(live.base, missing[at : at + _IMAGES_BETWEEN_LOOKS], exact=True)
        evaluation = evaluate(self._predictor, live, scoring)
        publishing.save_evaluation(self._index, self._claim, live.version.id, evaluation)

    def _goes_on_with(self, live: Model) -> bool:
        return is_idle(self._index) and self._index.current.get() == live.version.id

    def _publish(self, base: Base | None, exemplars: Exemplars | None, tolerant: bool) -> None:
        predictor, claim = self._predictor, self._claim
        selected = self._index.read(partial(self._select, base, exemplars, tolerant))
        model = fit(predictor, selected.fitting)
        scoring, gate_images = selected.scoring, selected.gate_images
        later = Postponed.choose(
            predictor, model.base, scoring, gate_images, selected.changed_classes
        )
        selected = replace(
            selected, scoring=later.scoring(scoring), gate_images=later.without(gate_images)
        )
        model = calibrate(predictor, model, selected.scoring)
        used = [*selected.fitting.images, *selected.scoring.images]
        backlog = later.digests or predictor.not_computed(model.base, used)
        evaluation = evaluate(predictor, model, selected.scoring).but(provisional=bool(backlog))
        losses = self._class_losses(model, selected)
        limit = self._settings.max_forgetting
        facts = gate.gather_facts(
            predictor, model, selected.live, selected.gate_images, limit, losses
        )
        version = model.version.but(
            kind="full" if base and base.phases else "quick",
            made_for=claim.batches,
            # Only an operator can make a ruin live, and has then accepted it.
            class_losses={each.class_id: each.share for each in losses if not each.is_ruin},
            rejected=gate.objection(facts),
        )
        warnings = self._warnings(model, evaluation, selected)
        candidate = Candidate(model.base, selected.fitting.exemplars, version, evaluation, warnings)
        version = publishing.publish(self._index, claim, selected.snapshot, candidate)
        verdict = version.rejected or "passed the gate"
        log.info("Version %d (%s): %s", version.id, version.kind, verdict)

    def _class_losses(self, model: Model, selected: _ForPublishing) -> list[ClassLoss]:
        """Each class's loss on the gate's images, and on the exemplars that are already
        embedded. Under the live top, those are only the exemplars near what changed."""
        if (live := selected.live) is None:
            return []
        predictor = self._predictor
        exemplars = selected.gate_exemplars
        if model.base.top_onnx == live.base.top_onnx:
            near = classes_near(
                predictor.head(model.version), model.version, selected.changed_classes
            )
            exemplars = {key: each for key, each in exemplars.items() if each in near}
        costly = set(predictor.not_computed(live.base, exemplars))
        truth = {key: each for key, each in exemplars.items() if key not in costly}
        truth |= {key: each.class_id for key, each in selected.gate_images.items()}
        before, after = (predictor.predict(each, truth) for each in (live, model))
        return class_losses(live.version, truth, before, after)

    def _warnings(
        self, model: Model, evaluation: Evaluation, selected: _ForPublishing
    ) -> WarningsByBatch:
        predictor, fitting = self._predictor, selected.fitting
        own = look_alike_warnings(predictor, fitting, selected.new_classes)
        shared = [
            *fallen_classes(predictor, model, selected.live, selected.gate_images),
            *unpredicted_classes(predictor, model, selected.scoring.images, fitting.images),
        ]
        if not (selected.live and selected.live.base.origin == model.base.origin):
            shared += dropped_head(model.base)
        batches = self._index.batches.many(self._claim.batches).values()
        unready = unready_classes(predictor, model.version, evaluation, batches)
        return {
            job.batch: [*own.get(job.batch, ()), *shared, *unready.get(job.batch, ())]
            for job in self._claim.jobs
        }

    def _catch_up(self, tolerant: bool) -> None:
        predictor = self._predictor
        if (
            selected := self._index.read(partial(_select_for_catching_up, self._known, tolerant))
        ) is None:
            return
        live, scoring = selected.live, selected.scoring
        refitted = fit(predictor, selected.refit[0]) if selected.refit else live
        later = Postponed()
        if selected.provisional:
            later = Postponed.choose(predictor, live.base, scoring, {})
        scoring = later.scoring(scoring)
        if selected.refit and not have_same_head(predictor, refitted.version, live.version):
            scoring, change = later.scoring(selected.refit[1]), "fitted to the edited images"
            model = calibrate(predictor, refitted, scoring)
        else:
            model, change = with_promise(predictor, live, scoring), "with another threshold"
        evaluation = evaluate(predictor, model, scoring).but(provisional=selected.provisional)
        if model == live:
            publishing.save_evaluation(self._index, self._claim, live.version.id, evaluation)
        else:
            version = model.version.but(kind="quick", rejected=None, created_at=utc_now())
            version = version.but(class_losses=live.version.class_losses)
            candidate = Candidate(model.base, {}, version, evaluation)
            publishing.publish_refit(self._index, self._claim, selected.snapshot, candidate, change)

    def _until_committed(self, attempt: Callable[[bool], None]) -> None:
        """Repeats `attempt` until it commits. No stream of edits or quick versions can prevent
        that."""
        for number in itertools.count():
            with suppress(Outdated):
                return attempt(number >= _EXACT_ATTEMPTS)
            if number == 0 and self._claim.lane is Lane.PHASE:
                take_priority(self._index, self._claim)
        return None

    def _select(
        self, base: Base | None, exemplars: Exemplars | None, tolerant: bool, state: State
    ) -> _ForPublishing:
        catalog = Catalog(state, self._known)
        adds = [*(catalog.absorbed_by(base) if base else []), *self._claim.batches]
        snapshot = Snapshot.of(state, adds, tolerates_edits=tolerant)
        live, chosen = snapshot.live, base or state.working_base(snapshot.live)
        assert chosen is not None
        exemplars = exemplars or state.exemplars(chosen)
        fitting = selection.select_for_fitting(catalog, chosen, exemplars, snapshot.covers)
        # What an operator has confirmed may cost its classes anything.
        spared = {each for job in self._claim.jobs for each in job.confirmed_classes}
        held_out = selection.select_for_gate(catalog, live) if live else {}
        known = selection.select_known_images(state, live, fitting) if live else {}
        return _ForPublishing(
            snapshot,
            Model(state.bases[live.base], live) if live else None,
            fitting,
            selection.select_for_scoring(catalog, fitting.covers, fitting.classes),
            {key: each for key, each in held_out.items() if each.class_id not in spared},
            {key: each for key, each in known.items() if each not in spared},
            selection.select_new_classes(state, live, known, self._claim.batches)
            if live and not base
            else None,
            catalog.taught_classes(self._claim.batches),
        )


def _select_for_catching_up(
    known: KnownUses | None, tolerant: bool, state: State
) -> _ForCatchingUp | None:
    if (work := pending_work(state)) is None:
        return None
    catalog, snapshot = Catalog(state, known), Snapshot.of(state, [], tolerates_edits=tolerant)
    assert snapshot.live is not None
    live, refit = Model(state.bases[snapshot.live.base], snapshot.live), None
    covers = catalog.remaining(live.version.covers)  # without what a pause holds back
    if work == "refit" and len(catalog.taught_classes(covers)) >= 2:
        fitting = selection.select_for_fitting(
            catalog, live.base, state.exemplars(live.base), covers
        )
        refit = fitting, selection.select_for_scoring(catalog, covers, fitting.classes)
    scoring = selection.select_for_scoring(catalog, live.version.covers, live.version.classes)
    return _ForCatchingUp(snapshot, live, scoring, refit, is_provisional(state))


def _select_backlog(state: State) -> tuple[Model, ScoringSet, list[str]] | None:
    """Selects the live model, and the images whose embeddings it should have, held-out first."""
    if not is_provisional(state) or pending_work(state) or not (version := state.live_version()):
        return None
    base, catalog = state.bases[version.base], Catalog(state)
    scoring = selection.select_for_scoring(catalog, version.covers, version.classes)
    fitted_to = samples_of(catalog, base, state.exemplars(base), version.covers).for_head(catalog)
    digests = [*selection.select_for_gate(catalog, version), *fitted_to]
    return Model(base, version), scoring, digests
