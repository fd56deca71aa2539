"""Starting and ending trials. Only the latest can be running."""

from everclass_core.errors import Conflict, NotFound
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.log import record
from everclass_core.index.stores.erasures import Erasures
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import State, Transaction
from everclass_core.index.versions.history import kept_version
from everclass_core.inference.sequential import verdict_on
from everclass_core.records.record import utc_now
from everclass_core.records.trials import Trial, TrialState, WantedTrial
from everclass_core.records.versions import Version, VersionClass

SERVICE = "service"


def latest(state: State) -> Trial:
    if not (count := len(state.trials)):
        raise NotFound("no_trial", "There has been no trial: see `everclass trial start --help`.")
    return state.trials[count]


def start(index: Index, wanted: WantedTrial, actor: str) -> Trial:
    """Starts a trial in place of any other. One of the same version goes on, with the new share."""

    def operation(tx: Transaction) -> Trial:
        version, live = kept_version(tx, wanted.version), tx.current.get()
        if live in (None, version.id):
            why = f"Version {live} is live" if live else "No version is live to compare it with"
            raise Conflict("nothing_to_compare", f"{why}: see `everclass models`.")
        former = settle(tx)
        if former and former.version == version.id:
            trial = former.but(share=wanted.share)
        else:
            if former:
                _end(tx, former, "stopped", f"A trial of version {version.id} replaced it.", actor)
            trial = Trial(
                **wanted.model_dump(),
                id=len(tx.trials) + 1,
                against=live,
                batches=Catalog(tx).in_use(version.covers),
                erasures=len(Erasures(tx)),
            )
        if obstacle := _obstacle(tx, trial):
            raise Conflict("cannot_try", obstacle)
        if trial != former:
            tx.trials.put({trial.id: trial})
            old = former.model_dump(include={"version", "share"}) if former else None
            role = f"for {100 * trial.share:g}% of requests" if trial.share else "as a shadow"
            detail = f"Version {version.id}, {role}"
            record(tx, actor, "trial", detail, old=old, new=wanted.model_dump())
        return trial

    return index.transact(operation)


def stop(index: Index, actor: str) -> None:
    def operation(tx: Transaction) -> None:
        if trial := settle(tx):
            _end(tx, trial, "stopped", "It was stopped.", actor)

    index.transact(operation)


def end_if_worse(index: Index) -> bool:
    """Ends a canary that feedback shows to be worse than the live version, and says if it did."""
    if not (trial := index.running_trial()) or not trial.share:
        return False
    lost, gained = index.traffic.lost_and_gained(trial.id)
    message = (
        f"It did clearly worse: of the photos that only one version got right, it lost {lost} and "
        f"gained {gained}."
    )

    def operation(tx: Transaction) -> None:
        if tx.running_trial() == trial:
            _end(tx, trial, "worse", message)

    if is_worse := verdict_on(lost, gained) == "worse":
        index.transact(operation)
    return is_worse


def settle(tx: Transaction) -> Trial | None:
    """Ends the running trial if other changes have overtaken it. Returns it if it goes on."""
    if (trial := tx.running_trial()) is None:
        return None
    if _went_live(tx, trial):
        _end(tx, trial, "promoted", f"It went live, as version {tx.current.get()}.")
    elif obstacle := _obstacle(tx, trial):
        _end(tx, trial, "outdated", obstacle)
    return tx.running_trial()


def as_tried(state: State, trial: Trial) -> Version:
    """Its version, under today's renames, merges, removals and threshold."""
    version, catalog = state.versions[trial.version], Catalog(state)
    catalog.classes.all()  # one read, in place of one for each class
    classes = {
        heir: VersionClass(id=heir, label=catalog.classes[heir].label, step=each.step)
        for each in version.classes
        if (heir := catalog.successor(each.id))
    }
    promise = version.calibration.promise if state.precision.get() else None
    return version.but(
        classes=[*classes.values()],
        rows=[catalog.successor(each) for each in version.rows],
        calibration=version.calibration.but(floor=state.confidence.get(), promise=promise),
    )


def _went_live(state: State, trial: Trial) -> bool:
    """Also where a pause has ended, and what it had learned went live with a new head."""
    tried, first = state.versions[trial.version], state.versions[trial.against]
    live = state.live_version() or first

    def has_its_learning(version: Version) -> bool:
        return version.base == tried.base and set(version.covers) == set(tried.covers)

    is_copy = live != first and live.origin and live.origin.promoted == tried.id
    is_newer = has_its_learning(live) and not has_its_learning(first)
    return bool(live.id == tried.id or is_copy or is_newer)


def _obstacle(state: State, trial: Trial) -> str | None:
    """Why a trial cannot go on: a version never changes, so it would undo what has happened."""
    version, catalog = as_tried(state, trial), Catalog(state)
    name = f"Version {version.id}"
    if len(version.classes) < 2:
        return f"{name} has fewer than two classes left."
    if gone := set(trial.batches).difference(catalog.in_use(trial.batches)):
        return f"{name} has learned batch {min(gone)}, which has been set aside."
    erasures = Erasures(state)
    for erasure in erasures.records.many(range(trial.erasures + 1, len(erasures) + 1)).values():
        if erasure.taught_in is None or set(erasure.taught_in) & set(version.covers):
            return f"{name} may derive from an image that has been erased."
    if not trial.share:
        return None
    promise, precision = version.calibration.promise, state.precision.get()
    if precision != (promise and promise.precision):
        return (
            f"{name} has no threshold for a precision of {precision}, so it can only be a shadow."
        )
    known = {each.id for each in version.classes}
    known |= {each.id for each in state.versions[trial.against].classes}
    for each in (state.live_version() or version).classes:
        if each.id not in known:
            return f"{name} does not know {each.label!r}, which has gone live since it began."
    return None


def _end(
    tx: Transaction, trial: Trial, state: TrialState, message: str, actor: str = SERVICE
) -> None:
    tx.trials.put({trial.id: trial.but(state=state, message=message, ended_at=utc_now())})
    detail = f"Version {trial.version}: {message}"
    record(tx, actor, "end-trial", detail, old={"state": "running"}, new={"state": state})
