"""Kept images, their groups, and suspect labels."""

import time
from collections.abc import Iterable
from typing import TypeVar

from everclass.calls.classes import ClassCalls
from everclass.calls.learning import LearningCalls
from everclass_core.api.answers import Feedback, Page
from everclass_core.records.catalog import Batch
from everclass_core.records.review import (
    CandidatePage,
    Confirmed,
    Dismissed,
    Group,
    GroupPage,
    KeptImage,
    Rejected,
    Suspect,
    SuspectPage,
)

_Analysed = TypeVar("_Analysed", CandidatePage, GroupPage, SuspectPage)


class ReviewCalls(LearningCalls, ClassCalls):
    def review(self, limit: int | None = None) -> list[KeptImage]:
        """Classified images that were kept, the most worth a look first."""
        if limit is None or limit > 1000:
            return self._list(Page[KeptImage], "review", limit=1000)[:limit]
        return self._call(Page[KeptImage], "GET", "review", params={"limit": limit}).items

    def groups(self, *, wait: float = 0) -> list[Group]:
        """Likely new classes first. Waits up to `wait` seconds for a worker to catch up."""
        return self._when_analysed(GroupPage, "review/groups", wait).items

    def label_images(
        self, images: Iterable[str], label: str, *, confirmed: bool | None = None
    ) -> Batch:
        """Teaches kept images under a known label or a new one. `confirmed` ones are never held."""
        body = {"images": [*images], "label": label, "confirmed": confirmed}
        return self._call(Batch, "POST", "review/label", json=body)

    def candidates(self, which: int | str, limit: int = 6, *, wait: float = 0) -> CandidatePage:
        """Lists the kept images likeliest to be of a class. `wait` is as for `groups`."""
        route = f"{self._class_route(which)}/candidates"
        return self._when_analysed(CandidatePage, route, wait, limit)

    def reject_candidates(self, which: int | str, images: Iterable[str]) -> Rejected:
        """Says that kept images are not of a class, so that it does not offer them again."""
        route = f"{self._class_route(which)}/candidates/reject"
        return self._call(Rejected, "POST", route, json={"images": [*images]})

    def dismiss(self, images: Iterable[str]) -> Dismissed:
        return self._call(Dismissed, "POST", "review/dismiss", json={"images": [*images]})

    def feedback_on_kept(self, image: str, label: str, *, learn: bool = True) -> Feedback:
        """Gives feedback on a kept image, by its prediction's `id`."""
        params = {"image": image, "label": label, "learn": learn}
        return self._call(Feedback, "POST", "feedback", params=params)

    def suspects(self, *, wait: float = 0) -> list[Suspect]:
        """The likeliest wrong label first. `wait` is as for `groups`."""
        return self._when_analysed(SuspectPage, "suspects", wait).items

    def confirm(self, images: Iterable[str]) -> Confirmed:
        """Marks the images' labels as right, so that they are suspected no more."""
        return self._call(Confirmed, "POST", "suspects/confirm", json={"images": [*images]})

    def _when_analysed(
        self, page_type: type[_Analysed], route: str, wait: float, limit: int = 1000
    ) -> _Analysed:
        """Fetches an analysis. One page holds all that a worker stores."""
        deadline = time.monotonic() + wait
        while True:
            page = self._call(page_type, "GET", route, params={"limit": limit})
            if not page.pending or time.monotonic() >= deadline or not self.status().workers:
                return page
            time.sleep(0.3)
