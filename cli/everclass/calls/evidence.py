"""How far a version can be trusted."""

import time
from collections.abc import Mapping
from pathlib import Path

import httpx

from everclass.calls.learning import LearningCalls
from everclass.calls.models import ModelCalls
from everclass.packing import Source, pack_files, pack_path
from everclass_core.api.answers import Feedback
from everclass_core.api.evidence import Evidence, SpotChecks, Threshold
from everclass_core.errors import Unavailable

_PATIENT = httpx.Timeout(None, connect=5)  # every image is classified before the answer


class EvidenceCalls(ModelCalls, LearningCalls):
    def evaluate(
        self,
        source: str | Path | Mapping[str, Source],
        version: int | None = None,
        *,
        against: int | None = None,
        label: str | None = None,
        label_column: str | None = None,
        labels_from: str | None = None,
        encoding: str | None = None,
        literal_labels: bool = False,
        follow_links: bool = False,
    ) -> Evidence:
        """Score the given version, or the live one, on what `upload` takes. Nothing is stored."""
        if isinstance(source, Mapping):
            body = pack_files(source)
        else:
            body = pack_path(Path(source), follow_links=follow_links)
        options = {
            "against": against,
            "label": label,
            "label_column": label_column,
            "labels_from": labels_from,
            "encoding": encoding,
            "literal_labels": literal_labels or None,
        }
        return self._call(
            Evidence,
            "POST",
            f"models/{self.model(version).version}/evaluate",
            params={name: value for name, value in options.items() if value is not None},
            content=body.chunks,
            headers={"Content-Length": str(body.size), "Content-Type": "application/octet-stream"},
            timeout=_PATIENT,
        )

    def compare(self, version: int, against: int | None = None) -> Evidence:
        """Compare with another version, or the live one, on held-out images and kept traffic."""
        params = {} if against is None else {"against": against}
        route = f"models/{version}/compare"
        return self._call(Evidence, "GET", route, params=params, timeout=_PATIENT)

    def spot_checks(self) -> SpotChecks:
        """Accuracy in production, and the randomly kept images that wait for a label."""
        return self._call(SpotChecks, "GET", "spot-checks")

    def spot_check(self, image: str, label: str, *, learn: bool = True) -> Feedback:
        """Give the true label of one of those images, by its id."""
        params = {"image": image, "label": label, "learn": learn, "spot_check": True}
        return self._call(Feedback, "POST", "feedback", params=params)

    def threshold(self) -> Threshold:
        return self._call(Threshold, "GET", "threshold")

    def set_threshold(
        self,
        precision: float | None = None,
        *,
        confidence: float | None = None,
        timeout: float = 300,
    ) -> Threshold:
        """Set accepted answers' precision or least confidence; with neither, the default floor.

        If a worker runs, waits until the live version has its threshold, and raises
        `not_in_force` after `timeout` seconds.
        """
        deadline = time.monotonic() + timeout
        if precision is None and confidence is None:
            found = self._call(Threshold, "DELETE", "threshold")
        else:
            wanted = {"precision": precision, "confidence": confidence}
            found = self._call(Threshold, "PUT", "threshold", json=wanted)
        while not found.is_in_force and self.status().workers:
            if time.monotonic() >= deadline:
                raise Unavailable(
                    "not_in_force",
                    f"That is stored, but no worker has applied it to version {found.version} in "
                    f"{timeout:g} seconds: see `everclass status` and the worker's log. "
                    "`everclass threshold` shows when it is in force.",
                )
            time.sleep(0.3)
            found = self.threshold()
        return found
