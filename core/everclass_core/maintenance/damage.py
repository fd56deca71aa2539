"""Finding missing and damaged blobs, and saying what each one was and what can be done."""

from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Literal

from everclass_core.blobs.files import Blobs
from everclass_core.errors import EverclassError, Unavailable
from everclass_core.index.actions.edits import relabel_image
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import State
from everclass_core.index.versions import retention
from everclass_core.records.record import Record
from everclass_core.records.versions import Base

OnProgress = Callable[[int, int], None]
Kind = Literal["image", "weights", "graph", "head", "breakdown"]

_AT_A_TIME = 8
_FROM_A_BACKUP = "`everclass check --repair --from BACKUP`"
_GIVE_UP = "give it up with `everclass check --repair`"
_BY_A_WORKER = "a running worker makes it again after `everclass check --repair`"


class Damage(Record):
    blob: str
    kind: Kind
    what: str
    derived: bool  # it can be made again from what is intact
    advice: str

    @property
    def message(self) -> str:
        return f"{self.what} ({self.blob[:12]}) is missing or damaged: {self.advice}."


def failing(
    attempt: Callable[[str], object], digests: Collection[str], on_progress: OnProgress
) -> set[str]:
    """Tries several digests at once, and returns those for which `attempt` gives None."""
    failed, done, remaining = set[str](), 0, iter(digests)
    with ThreadPoolExecutor(_AT_A_TIME) as threads:
        while chunk := list(islice(remaining, 16 * _AT_A_TIME)):
            outcomes = threads.map(lambda digest: attempt(digest) is None, chunk)
            failed.update(digest for digest, bad in zip(chunk, outcomes, strict=True) if bad)
            on_progress(done := done + len(chunk), len(digests))
    return failed


def find_damage(index: Index, blobs: Blobs, on_progress: OnProgress) -> tuple[int, set[str]]:
    """Reads every blob that is needed. Returns how many they are, and the bad ones."""
    needed = retention.needed_blobs(index)
    bad = failing(blobs.find, needed, on_progress)
    if bad and bad == needed:
        raise empty_store_error()
    return len(needed), bad and bad & retention.needed_blobs(index)  # some may have been erased


def empty_store_error() -> Unavailable:
    return Unavailable(
        "blob_store_unavailable",
        "The blob store has none of the blobs that the index names: mount its disk or fix "
        f"EVERCLASS_BLOB_URL. If they are lost, run {_FROM_A_BACKUP}.",
    )


def drop_image(index: Index, digest: str, actor: str) -> bool:
    try:
        relabel_image(index, digest, None, actor)
    except EverclassError:  # it is the last image of one of two classes, or has just gone
        return False
    return True


def describe(state: State, bad: set[str]) -> list[Damage]:
    """Says what each bad blob was and what to do, leaving out those that nothing needs."""
    if not bad:
        return []
    advice = f"upload it again, or run {_FROM_A_BACKUP}"
    found = {
        digest: Damage(
            blob=digest, kind="image", what=f"The image {image.name}", derived=False, advice=advice
        )
        for digest, image in state.images.many(sorted(bad)).items()
        if image.class_by_batch
    }
    for damage in _in_models(state, bad):
        found.setdefault(damage.blob, damage)
    return list(found.values())


def _in_models(state: State, bad: set[str]) -> Iterator[Damage]:
    """Describes models' bad blobs. Versions share them, so the live and newest come first."""
    live = state.current.get()
    for version in sorted(retention.kept_versions(state), key=lambda v: (v.id != live, -v.id)):
        owner, is_live = f"version {version.id}", version.id == live
        way_out = _advice_without_backup(state) if is_live else _GIVE_UP
        refit = f"{_BY_A_WORKER}, or else {'replaces' if is_live else 'retires'} the version"
        parts: tuple[tuple[str | None, Kind, str], ...] = (
            (version.head, "head", refit),
            (state.evaluations[version.id].breakdown, "breakdown", _BY_A_WORKER),
        )
        for blob, kind, advice in parts:
            if blob in bad:
                what = f"The {kind} of {owner}"
                yield Damage(blob=blob, kind=kind, what=what, derived=True, advice=advice)
        yield from _in_base(state.bases[version.base], owner, bad, way_out)
    for base in retention.kept_bases(state):
        is_needed = live is None and base.id == state.start.get()
        way_out = "restart a worker, which exports it afresh" if is_needed else _GIVE_UP
        yield from _in_base(base, "an untrained backbone", bad, way_out)


def _in_base(base: Base, owner: str, bad: set[str], way_out: str) -> Iterator[Damage]:
    exportable = bad.isdisjoint({base.trunk_weights, base.learner_weights})
    parts: tuple[tuple[str | None, Kind, str, bool], ...] = (
        (base.trunk_weights, "weights", "trunk's weights file", False),
        (base.trunk_onnx, "graph", "trunk's graph", exportable),
        (base.learner_weights, "weights", "top's weights file", False),
        (base.top_onnx, "graph", "top's graph", exportable),
        (base.head, "head", "phase's head", True),
    )
    otherwise = f"run {_FROM_A_BACKUP}, or {way_out}"
    for blob, kind, part, derived in parts:
        if blob in bad:
            advice = f"{_BY_A_WORKER}; if it cannot, {otherwise}" if derived else otherwise
            what = f"The {part} of {owner}"
            yield Damage(blob=blob, kind=kind, what=what, derived=derived, advice=advice)


def _advice_without_backup(state: State) -> str:
    if any(batch.pruned for batch in Catalog(state).batches_in_use()):
        return "upload all images to a new namespace"
    return "learn afresh with `everclass rebuild`"
