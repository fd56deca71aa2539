"""Gathers the evidence on a version: from a folder, from held-out images, and from kept traffic."""

import base64
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from everclass_core.api.evidence import Difference, Disagreement, Evidence, Example
from everclass_core.blobs.files import Blobs
from everclass_core.blobs.shard_files import unpack_shard
from everclass_core.index.catalog.arrivals import Upload
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.senders import training_class
from everclass_core.index.catalog.splits import for_scores, held_out_images
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import State
from everclass_core.inference.head import Floats
from everclass_core.labels import ByLabel
from everclass_core.records.catalog import Skipped
from everclass_core.review import Review
from everclass_core.settings import Settings
from everclass_serving.evidence import scores
from everclass_serving.evidence.running import Embeddings, LabelledVersion, Read, VersionEmbedder
from everclass_serving.evidence.scores import Truth, Verdicts
from everclass_serving.views.thumbnails import thumbnail

MAX_TRAFFIC = 200  # each may have to be embedded again
_MAX_EXAMPLES, _EXAMPLES_WITH_A_PICTURE = 1000, 24
_PICTURE_SIZE = 112


@dataclass(frozen=True)
class _AnsweredImages:
    """Some images, and each version's answers."""

    names: Mapping[str, str]
    truth: Truth
    read: Read
    verdicts: Sequence[Verdicts]

    def examples(self, ids: Collection[str]) -> list[Example]:
        own, *other = self.verdicts
        ordered = sorted(
            ids, key=lambda id: (self.truth.get(id, own[id].label), self.names[id], id)
        )
        # Pictures are spread over the list, or the first class would get them all.
        shown = ordered[:_MAX_EXAMPLES]
        pictured = set(shown[:: math.ceil(len(shown) / _EXAMPLES_WITH_A_PICTURE) or 1])
        return [
            Example(
                id=id,
                name=self.names[id],
                label=self.truth.get(id),
                answer=own[id].label,
                other_answer=other[0][id].label if other else None,
                thumbnail=self._picture(id) if id in pictured else None,
            )
            for id in shown
        ]

    def _picture(self, id: str) -> str | None:
        data = self.read(id)
        jpeg = data and base64.b64encode(thumbnail(data, _PICTURE_SIZE)).decode()
        return f"data:image/jpeg;base64,{jpeg}" if jpeg else None


class Examiner:
    """Scores the first of the given `versions`, and compares it against any second one."""

    def __init__(self, settings: Settings, index: Index, blobs: Blobs, review: Review) -> None:
        self._settings = settings
        self._index = index
        self._blobs = blobs
        self._review = review

    def labelled(
        self, numbers: Sequence[int], without: Collection[int] = ()
    ) -> list[LabelledVersion]:
        """`without` are classes to leave out of the first."""
        first, *others = numbers
        return self._index.read(
            lambda state: [
                LabelledVersion.of(state, first, without),
                *(LabelledVersion.of(state, n) for n in others),
            ]
        )

    def on_uploads(
        self, versions: list[LabelledVersion], uploads: Sequence[Upload], read: Read
    ) -> Evidence:
        """Scores them on images that are not in the catalog, of which nothing is stored."""
        catalog = Catalog(self._index)
        known = ByLabel({label: label for each in versions for label in each.labels})
        for identity, each in catalog.by_identity().items():
            if known.get(each.label) == each.label:
                known[identity] = each.label
        truth, names, unknown, conflicts = dict[str, str](), dict[str, str](), Counter[str](), []
        for upload in uploads:
            if (label := known.get(upload.label)) is None:
                unknown[upload.label] += 1
            elif truth.setdefault(upload.digest, label) != label:
                reason = f"conflict: the same image is labelled {truth[upload.digest]!r}"
                conflicts.append(Skipped(name=upload.name, reason=reason))
            names.setdefault(upload.digest, upload.name)
        embedder = VersionEmbedder(self._settings, self._blobs)
        answered = self._answer(embedder, versions, [{} for _ in versions], names, truth, read)
        covers = {batch for each in versions for batch in each.version.covers}
        trained_on = sum(
            bool(training_class(i, covers)) for i in self._index.images.many(truth).values()
        )
        notes = []
        if trained_on:
            notes.append(f"Optimistic: of these images, {trained_on} were uploaded for training.")
        if unknown:
            notes.append(f"Not scored, for want of such a class: {', '.join(map(repr, unknown))}.")
        found = _evidence(versions, answered)
        return found.but(
            trained_on=trained_on,
            unknown_labels=dict(unknown),
            skipped=conflicts,
            notes=notes + found.notes,
        )

    def on_held_out(self, versions: list[LabelledVersion]) -> Evidence:
        def select(state: State) -> tuple[dict[str, str], Truth, bool]:
            catalog, kept = Catalog(state), [each.version for each in versions]
            classes = {heir for v in kept for c in v.classes if (heir := catalog.successor(c.id))}
            covers = [batch for each in kept for batch in each.covers]
            images = for_scores(held_out_images(catalog, covers, classes))
            return (
                {id: image.name for id, image in state.images.many(images).items()},
                {id: state.classes[each.class_id].label for id, each in images.items()},
                any(each.source == "upload" for each in images.values()),
            )

        names, truth, optimistic = self._index.read(select)
        embedder = VersionEmbedder(self._settings, self._blobs)
        stored = [self._stored_embeddings(each, truth) for each in versions]
        found = _evidence(
            versions, self._answer(embedder, versions, stored, names, truth, self._blobs.find)
        )
        notes = [
            "Optimistic: some images were held out of uploads, and nearly repeat those learned."
        ]
        return found.but(
            source="upload" if optimistic else "test",
            traffic=self._on_traffic(embedder, versions),
            notes=(notes if optimistic else []) + found.notes,
        )

    def _on_traffic(
        self, embedder: VersionEmbedder, versions: list[LabelledVersion]
    ) -> Disagreement | None:
        def read(id: str) -> bytes | None:
            found = self._review.find(id)
            return found[1] if found else None

        kept = self._review.queue.ids()
        drawn = self._review.queue.many(sorted(kept, key=lambda id: id[::-1])[:MAX_TRAFFIC])
        stored = [self._review.queue.embeddings(each.version, drawn) for each in versions]
        names = {id: image.name for id, image in drawn.items()}
        answered = self._answer(embedder, versions, stored, names, None, read)
        own, other = answered.verdicts
        differing = [id for id in own if own[id].label != other[id].label]
        if not own:
            return None
        return Disagreement(
            rate=scores.rate(len(differing), len(own)),
            kept=len(kept),
            changes=scores.mixups((other[id].label, own[id].label) for id in differing),
            images=answered.examples(differing),
        )

    def _answer(
        self,
        embedder: VersionEmbedder,
        versions: list[LabelledVersion],
        stored: list[Embeddings],
        names: Mapping[str, str],
        truth: Truth | None,
        read: Read,
    ) -> _AnsweredImages:
        points = embedder.complete(versions, stored, names if truth is None else truth, read)
        verdicts = [
            each.answer(self._blobs, own) for each, own in zip(versions, points, strict=True)
        ]
        present = {id: label for id, label in (truth or {}).items() if id in verdicts[0]}
        return _AnsweredImages(names, present, read, verdicts)

    def _stored_embeddings(self, labelled: LabelledVersion, ids: Iterable[str]) -> Embeddings:
        wanted, found = set(ids), dict[str, Floats]()
        for shard in self._index.shards.of(labelled.base):
            if data := self._blobs.find(shard):
                found |= {id: row.copy() for id, row in unpack_shard(data).items() if id in wanted}
        return found


def _evidence(versions: list[LabelledVersion], answered: _AnsweredImages) -> Evidence:
    truth = answered.truth
    own, *other = (
        scores.score(each.version.id, set(each.labels), truth, verdicts)
        for each, verdicts in zip(versions, answered.verdicts, strict=True)
    )
    right = scores.right_images(truth, answered.verdicts[0])
    found = Evidence(
        source="folder",
        scores=own,
        mistakes=answered.examples(truth.keys() - right),
        against=None,
        traffic=None,
        trained_on=0,
        unknown_labels={},
        skipped=[],
        notes=[],
    )
    if not other:
        return found
    other_right = scores.right_images(truth, answered.verdicts[1])
    lost, gained = other_right - right, right - other_right
    difference = Difference(
        other=other[0],
        lost=len(lost),
        gained=len(gained),
        p_value=scores.mcnemar(len(lost), len(gained)),
        classes=scores.shifts(truth, right, other_right),
        lost_images=answered.examples(lost),
        gained_images=answered.examples(gained),
    )
    notes = [
        f"Version {each.version.id} does not know {', '.join(map(repr, lacking))}, and so is wrong "
        "on all of their images."
        for each in versions
        if (lacking := sorted(set(truth.values()) - set(each.labels)))
    ]
    return found.but(against=difference, notes=notes)
