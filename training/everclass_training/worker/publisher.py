"""Judging a candidate and publishing it. On a conflict, its head is made again."""

import logging
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from everclass_core.index import publishing
from everclass_core.index.catalog import training_images
from everclass_core.index.claims import Claim
from everclass_core.index.publishing import Candidate, Outdated
from everclass_core.index.store import Index
from everclass_core.records import Base, JobWarning, Version
from everclass_core.settings import Settings
from everclass_training.learning.look_alikes import find_look_alike
from everclass_training.worker.candidates import Candidates, Exemplars, positions
from everclass_training.worker.embeddings import Embedder
from everclass_training.worker.gate import accuracy_fault, export_fault
from everclass_training.worker.keeper import LeaseKeeper

log = logging.getLogger(__name__)


class Publisher:
    def __init__(
        self, settings: Settings, index: Index, embedder: Embedder, held: Claim, keeper: LeaseKeeper
    ) -> None:
        self._settings = settings
        self._index = index
        self._held = held
        self._candidates = partial(Candidates, index, embedder, keeper)

    def publish(self, base: Base | None = None, exemplars: Exemplars | None = None) -> None:
        """The claim's batches on `base` or, for a quick version, on whichever base is live."""

        def attempt(maker: Candidates) -> None:
            chosen = base or self._index.working_base(maker.now.live)
            assert chosen is not None
            stored = exemplars or self._index.exemplars(chosen)
            batches = [*(base.absorbed if base else []), *self._held.batches]
            candidate = maker.make(chosen, stored, maker.now.covers(batches))
            kind = "full" if base and base.phases else "quick"
            version = candidate.version.but(kind=kind, rejected=self._fault(maker, candidate))
            warnings = {} if base else self._look_alikes(maker, candidate)
            judged = replace(candidate, version=version, warnings=warnings)
            version = publishing.publish(self._index, self._held, maker.now, judged)
            log.info("Version %d (%s): %s", version.id, kind, version.rejected or "passed the gate")

        self._until_current(attempt)

    def refit_if_asked(self) -> None:
        def attempt(maker: Candidates) -> None:
            if (live := maker.now.live) and self._index.redis.exists(self._index.refit_key):
                base = self._index.bases[live.base]
                made = maker.make(base, self._index.exemplars(base), live.covers)
                same = (made.version.head, made.version.rows) == (live.head, live.rows)
                publishing.publish_refit(self._index, self._held, maker.now, None if same else made)

        self._until_current(attempt)

    def score_live(self) -> None:
        def attempt(maker: Candidates) -> None:
            if live := maker.now.live:
                evaluation = maker.evaluate(self._index.bases[live.base], live)
                publishing.save_evaluation(self._index, self._held, live.id, evaluation)

        self._until_current(attempt)

    def _until_current(self, attempt: Callable[[Candidates], None]) -> None:
        while True:
            maker = self._candidates()
            with suppress(Outdated):
                try:
                    return attempt(maker)
                except LookupError:
                    maker.now.check(self._index)  # an edited image may name a later class
                    raise

    def _fault(self, maker: Candidates, candidate: Candidate) -> str | None:
        base, live = candidate.base, maker.now.live
        precision = base.recipe.get("backbone", {}).get("precision", "float32")
        is_new = live is None or base.id != live.base
        if is_new and (fault := export_fault(base.export_error, precision)):
            return fault
        if live is None:
            return None
        # Only the live version's held-out images: the new batches' labels are what is in doubt.
        images = maker.held_out(live)

        def right(its_base: Base, version: Version) -> list[bool]:
            answers = maker.predict(its_base, version, images)
            return [answers[digest] == image.class_id for digest, image in images.items()]

        return accuracy_fault(
            right(self._index.bases[live.base], live),
            right(base, candidate.version),
            self._settings.max_forgetting,
            same_classes=len(candidate.version.classes) == len(live.classes),
        )

    def _look_alikes(self, maker: Candidates, quick: Candidate) -> dict[int, list[JobWarning]]:
        """For each batch, its new classes that the live version takes for a class that it knows."""
        index, catalog, base = self._index, maker.now.catalog, quick.base
        if (live := maker.now.live) is None:
            return {}
        new = training_images(index, set(quick.version.covers) - set(live.covers), live.covers)
        known = {digest: each for digest, each in maker.fitted_to.items() if digest not in new}
        reference = maker.points(base, known), positions(known.values(), live.classes)
        head = maker.head(live)
        warnings: dict[int, list[JobWarning]] = defaultdict(list)
        for batch in self._held.batches:
            members = defaultdict(list)
            for digest, class_id in training_images(index, [batch], base.absorbed).items():
                members[class_id].append(digest)
            for class_id in sorted(members.keys() - {each.id for each in live.classes}):
                points = maker.points(base, members[class_id])
                if found := find_look_alike(head, points, *reference):
                    labels = catalog.classes[class_id].label, live.classes[found.position].label
                    warnings[batch].append(_look_alike(*labels, found.share))
        return warnings


def _look_alike(label: str, known: str, share: float) -> JobWarning:
    return JobWarning(
        code="look_alike",
        label=label,
        looks_like=known,
        share=round(share, 3),
        message=f"{share:.0%} of the images of {label!r} look like the known class {known!r}. "
        "If they are one class, merge them.",
    )
