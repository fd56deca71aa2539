"""What each class loses to other live classes, summed over versions so that small steps add up."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from statistics import mode

import numpy as np

from everclass_core.inference.head import VersionHead
from everclass_core.records.versions import Version

_RUIN = 0.5
_MIN_PHOTOS_LOST = 5
_CLASSES_NEAR = 100  # to each changed one


@dataclass(frozen=True)
class ClassLoss:
    class_id: int
    label: str
    photos: int
    share: float  # of its photos, lost by this or an earlier version and not regained
    taken_for: str | None  # the class that took most in this version, if the loss grew

    @property
    def is_ruin(self) -> bool:
        enough = round(self.share * self.photos) >= _MIN_PHOTOS_LOST
        return self.taken_for is not None and self.share > _RUIN and enough


def classes_near(head: VersionHead, version: Version, changed: Collection[int]) -> set[int]:
    """The classes that the changed ones could most easily take photos from, and they themselves."""
    class_ids = np.array([each.id for each in version.classes])[head.columns]
    if not (is_changed := np.isin(class_ids, [*changed])).any():
        return set(class_ids.tolist())
    logits = head.layer.logits(head.layer.means)
    leads = logits.diagonal()[:, None] - logits[:, is_changed]
    return {*changed, *class_ids[leads.argsort(axis=0)[:_CLASSES_NEAR]].ravel().tolist()}


def class_losses(
    live: Version, truth: Mapping[str, int], before: Mapping[str, int], after: Mapping[str, int]
) -> list[ClassLoss]:
    """Compare the live version's answers with a candidate's, on photos whose class is `truth`.

    A photo that a new class takes is left out: a true twin takes many, and the job warns of it.
    """
    labels = {each.id: each.label for each in live.classes}
    photos = defaultdict(list)
    for key, class_id in truth.items():
        if class_id in labels and after[key] in labels:
            photos[class_id].append(key)
    losses = []
    for class_id, keys in photos.items():
        wrong = [after[key] for key in keys if after[key] != class_id]
        fall = len(wrong) - sum(before[key] != class_id for key in keys)
        # The photos change over time, so the sum alone could drift above what is wrong today.
        share = min(live.class_losses.get(class_id, 0) + fall / len(keys), len(wrong) / len(keys))
        if share > 0:
            taken_for = labels[mode(wrong)] if fall > 0 else None
            losses.append(ClassLoss(class_id, labels[class_id], len(keys), share, taken_for))
    return losses
