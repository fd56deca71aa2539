"""An instance that has learned a few classes, in two full versions with different tops."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.performance.instance import Instance, succeeded
from benchmarks.performance.plan import Plan
from everclass_core.api.answers import ModelInfo
from everclass_core.index.transactions.index import Index

_GROUPS = (slice(3), slice(3, 5))  # the head's size is the scale part's subject
_PHOTOS_OF_A_CLASS = 12
_VARIANT_SECONDS = 300
_IDLE_PERCENT = 15


@contextmanager
def learned(plan: Plan, recipe: str, **settings: object) -> Iterator[Instance]:
    """On a copy, so that what is kept stays as it is."""
    kept = (plan.models or plan.scratch / "models") / Path(recipe).stem
    if not kept.exists():
        with Instance(folder := Path(tempfile.mkdtemp(dir=plan.scratch)), recipe) as ours:
            _learn(plan, ours)
        shutil.copytree(folder, kept)
    copy = shutil.copytree(kept, Path(tempfile.mkdtemp(dir=plan.scratch)) / "data")
    with Instance(copy, recipe, **settings) as ours:
        settle(ours)
        yield ours


def full_versions(ours: Instance) -> list[ModelInfo]:
    """The first and the last."""
    full = [each for each in ours.client.models() if each.kind == "full"]
    return [full[0], full[-1]]


def served_variant(ours: Instance) -> str | None:
    """Its dtype, if it serves one."""
    served = ours.client.status().precision
    return (
        served if any(each.precision == served for each in ours.client.model().variants) else None
    )


def _learn(plan: Plan, ours: Instance) -> None:
    for group in _GROUPS:
        ours.learn(plan.some_photos(plan.order[group], _PHOTOS_OF_A_CLASS))
        settle(ours)
    versions = Index(ours.settings).versions
    if len({versions[each.version].top_onnx for each in full_versions(ours)}) == 1:
        succeeded(ours.client.wait(ours.client.rebuild().id))  # the step needed no training
        settle(ours)


def settle(ours: Instance) -> None:
    """Until a worker has judged the variant and is idle, and the service has made its choice."""
    deadline = time.monotonic() + _VARIANT_SECONDS
    while any(
        words in (ours.get("status")["precision_reason"] or "")
        for words in ("has judged", "while a worker", "yet to be")
    ):
        if time.monotonic() > deadline:
            raise SystemExit(f"No precision was settled: {ours.get('status')['precision_reason']}")
        time.sleep(0.5)
    # Or the worker would look for them during a measurement.
    while ours.get("suspects")["pending"] and time.monotonic() < deadline:
        time.sleep(0.5)
    # The status does not show a variant that is being judged again.
    while any(each.cpu_percent(1) > _IDLE_PERCENT for each in (ours.worker(), ours.service())):
        if time.monotonic() > deadline:
            raise SystemExit("The instance does not come to rest: see its logs.")
