"""few_photos.py's draws, taught to one running service and withdrawn again."""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.first_version import FirstVersion, Photos, digest
from benchmarks.performance.instance import Instance, succeeded
from everclass_core.blobs.store import Store
from everclass_core.index.transactions.index import Index
from everclass_core.inference.head import Floats, LinearHead, VersionHead
from everclass_core.records.jobs import Lane

ROUNDS, ASKED_IN_A_ROUND = 2, 6
_CHECKED = 2  # answers of each version that are also asked for over HTTP


class Answer(NamedTuple):
    label: str
    unknown: bool
    accepted: bool


def answers_of(head: VersionHead, labels: list[str], points: Floats) -> list[Answer]:
    unknown = head.familiarity(points) < head.unknown_below
    accepted = ~unknown & head.confident(head.probabilities(points))
    best = [labels[at] for at in head.best(points)]
    return [*map(Answer, best, unknown.tolist(), accepted.tolist())]


class Served:
    def __init__(self, first: FirstVersion, up: Instance) -> None:
        self._first, self._client, settings = first, up.client, up.settings
        self._index, self._blobs = Index(settings), Store(settings)
        self._numbers, self._tag = itertools.count(), ""
        self._batches: list[int] = []

    @contextmanager
    def teaching(self, added: Photos) -> Iterator[dict[str, int]]:
        """Yields the versions that an upload makes. Its labels are tagged, so that no answer of an
        earlier draw is remembered for them."""
        self._tag = f" #{next(self._numbers)}"
        batch = self._client.upload({f"{c}{self._tag}/{p.name}": p for p, c in added.items()})
        job, self._batches = succeeded(self._client.wait(batch.job)), [batch.id]
        made = {"quick": job.quick, "full": job.full}
        yield {kind: each.version for kind, each in made.items() if each and each.version}
        for number in reversed(self._batches):
            self._client.withdraw(number)
        self._index.transact(lambda tx: tx.lease(Lane.PHASE).delete())

    def states(self) -> dict[str, str]:
        classes = self._client.classes()
        return {c.label.removesuffix(self._tag): c.readiness.state for c in classes if c.readiness}

    def answers(self, photos: list[Path], number: int | None = None) -> list[Answer]:
        """Runs the version's stored head on the cached embeddings, and checks some over HTTP.

        A version with another top is asked for them all.
        """
        version = self._index.versions[number or self._client.model().version]
        same_top = version.top_onnx == self._first.learned.base.top_onnx
        checked = photos[-_CHECKED:] if same_top else photos
        asked = [self._client.classify(each, version=version.id).predictions[0] for each in checked]
        given = [Answer(p.label.removesuffix(self._tag), p.unknown, p.accepted) for p in asked]
        if not same_top:
            return given
        head = VersionHead.of(version, LinearHead.from_bytes(self._blobs.get(version.head)))
        labels = [each.label.removesuffix(self._tag) for each in version.classes]
        computed = answers_of(head, labels, self._first.points(photos))
        if computed[-_CHECKED:] != given:
            raise SystemExit(f"Version {version.id} answers {given}, unlike its stored head.")
        return computed

    def ask(self, added: Photos, traffic: Photos) -> None:
        """Has the traffic classified and kept, and answers "Is this one?". No phase runs."""
        client, truth = self._client, {digest(photo): c for photo, c in traffic.items()}
        self._index.transact(lambda tx: tx.lease(Lane.PHASE).set("benchmark"))
        kept = {each.id for each in client.review()}
        if strays := kept - truth.keys():
            client.dismiss(strays)
        for photo in traffic:
            if digest(photo) not in kept:
                client.classify(photo)
        time.sleep(2)  # images are kept a moment after their answers
        for _, label in itertools.product(range(ROUNDS), dict.fromkeys(added.values())):
            offered = [c.id for c in client.candidates(label + self._tag, ASKED_IN_A_ROUND).items]
            if noes := [each for each in offered if truth[each] != label]:
                client.reject_candidates(label + self._tag, noes)
            if yeses := [each for each in offered if truth[each] == label]:
                self._batches.append((batch := client.label_images(yeses, label + self._tag)).id)
                client.wait(batch.job, quick=True)
