"""Backing up, restoring and checking all of a deployment's classifiers in one go.

The default one lies at the top of a backup, and each other in a backup of its own beneath it.
"""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

from everclass_core.blobs.files import Blobs, open_backup
from everclass_core.blobs.index_copy import has_copy, read_copy
from everclass_core.blobs.store import Store
from everclass_core.classifiers.registry import NAME, Classifiers, record_in
from everclass_core.errors import Conflict, EverclassError, Invalid, NotFound
from everclass_core.index.identity import has_passed, mark_of
from everclass_core.index.transactions import dump
from everclass_core.index.transactions.index import no_such_classifier
from everclass_core.index.transactions.schema import State
from everclass_core.index.versions.retention import needed_blobs
from everclass_core.maintenance import restore
from everclass_core.maintenance.backup import PREFIX, Summary, back_up
from everclass_core.maintenance.checking import Findings, Show, check_blobs
from everclass_core.records.record import FORMAT
from everclass_core.settings import Settings

Result = TypeVar("Result")

_OTHERS = "namespaces"


class Deployment:
    """Each operation gives its results by classifier, the default one's first."""

    def __init__(
        self, settings: Settings, show: Show, warn: Callable[[str], None], *, is_folder: bool
    ) -> None:
        """Other deployments may share the storage, unless it `is_folder`, a data folder of `up`.
        Settings that name their namespace reach only it and the classifiers that it made."""
        self.failures: dict[str, EverclassError] = {}
        self._settings = settings
        self._classifiers = Classifiers(settings)
        self._home = Store(settings)
        self._default = settings.namespace
        self._only_own = "namespace" in settings.model_fields_set
        self._owns_storage = is_folder and not self._only_own
        self._show = show
        self._warn = warn

    def back_up(self, place: str, *, force: bool = False) -> dict[str, Summary]:
        stores = {name: store for name, store in self._stores().items() if len(store.index.log)}
        if left_out := sorted(set(self._home.index.namespaces()).difference(stores)):
            self._warn(
                f"The namespaces {', '.join(left_out)} are left out: back each up to a place of "
                "its own, with EVERCLASS_NAMESPACE."
            )
        if not (has_others := bool(set(stores) - {self._default})):
            stores = {self._default: self._home}

        def copy(name: str) -> Summary:
            url = self._place_of(name, place)
            return back_up(stores[name], url, self._copying, force=force, may_be_empty=has_others)

        # The default one goes first, so that another deployment's place is refused untouched.
        done = {self._default: copy(self._default)} if self._default in stores else {}
        self._remove_deleted(place)
        return done | self._each([name for name in stores if name not in done], copy)

    def restore(
        self, place: str | None, only: str | None = None, *, force: bool = False
    ) -> dict[str, Summary]:
        """Changes nothing unless all can be restored. One that is cut short can be run again."""
        states = self._to_restore(place, only)
        forced = (states if place else [only or self._default]) if force else []
        due = {n: s for n, s in states.items() if n in forced or not self._is_there(n, s, place)}
        due = due or states  # which are then refused
        for name, state in () if force else due.items():
            try:
                restore.check_may_restore(self._unbound(name), state, from_backup=bool(place))
            except Conflict as error:
                whose = "" if name == self._default else f"{name}: "
                raise Conflict(error.code, whose + error.message) from None
        done = {}
        for name in due or [only or self._default]:  # with none, this says what is missing
            self._classifiers.free(name)
            url = place and self._place_of(name, place)
            done[name] = restore.restore(self._unbound(name), url, self._copying, force=force)
        self._classifiers.discover()
        for name in done:
            self._classifiers.take_in(name)
        return done

    def check(
        self, only: str | None, source: str | None, *, repair: bool = False, adopt: bool = False
    ) -> dict[str, Findings]:
        """`adopt` deletes files, so it reaches one classifier: the default one, unless named."""
        if only and not re.fullmatch(NAME, only):
            raise no_such_classifier(only)
        if adopt:
            restore.adopt(self._unbound(only or self._default))
        stores = self._stores()
        if only:
            stores = {only: Store(self._classifiers.settings_of(only))}
        elif not (stores := {n: store for n, store in stores.items() if len(store.index.batches)}):
            stores = {self._default: self._home}

        def check(name: str) -> Findings:
            url = source and self._place_of(name, source)
            if url and len(stores) > 1 and not has_copy(open_backup(url, PREFIX)):
                self._warn(f"The backup at {source} does not hold {name}.")
                url = None
            store = stores[name]
            return check_blobs(store.index, store, self._show, repair=repair, source=url)

        return self._each(stores, check)

    def _stores(self) -> dict[str, Store]:
        self._classifiers.discover()
        return {
            name: Store(self._classifiers.settings_of(each))
            for name, each in self._classifiers.all().items()
            if not self._only_own or self._default in (name, each.home)
        }

    def _each(self, names: Iterable[str], run: Callable[[str], Result]) -> dict[str, Result]:
        """One classifier's fault is noted in `failures`, and costs the others nothing."""
        done = {}
        for name in names:
            try:
                done[name] = run(name)
            except EverclassError as error:
                if not (isinstance(error, NotFound) and name not in self._classifiers.all()):
                    self.failures[name] = error
        return done

    def _remove_deleted(self, place: str) -> None:
        """A backup loses a classifier only if the log says that this very one was deleted."""
        others = open_backup(place, _OTHERS)
        names = others.folders()
        listed, deleted = self._classifiers.all(), self._classifiers.deleted() if names else set()
        for name in names:
            files = others.under(f"{_OTHERS}/{name}/{PREFIX}")
            present = listed[name].id if name in listed else None
            if (present and not deleted) or not (content := read_copy(files)):
                continue
            if (
                stored := mark_of(dump.state_in(content)).instance
            ) != present and stored in deleted:
                files.clear(lambda: True, top_first=False)
            elif present is None:
                self._warn(f"The backup keeps {name}, which is not here but was never deleted.")

    def _to_restore(self, place: str | None, only: str | None) -> dict[str, State]:
        """Reads the indexes that there are to restore."""
        self._classifiers.discover()
        others = (open_backup(place, _OTHERS) if place else self._home.under("")).folders()
        if place and self._default in others:
            self._warn(
                f"{place}/{_OTHERS}/{self._default} is left out: that name is the default's."
            )
        names = dict.fromkeys([self._default, *filter(partial(re.fullmatch, NAME), others)])
        if only and only not in names:
            raise Invalid("bad_backup", f"There is no copy of {only}, only of {', '.join(names)}.")
        states, left_out = {}, []
        for name in [only] if only else names:
            url = place and self._place_of(name, place)
            content = read_copy(open_backup(url, PREFIX) if url else self._files_of(name))
            if content is None:
                continue
            state = dump.state_in(content)
            if only or name == self._default or self._is_ours(name, state):
                states[name] = state
            elif not self._is_there(name, state, place):
                left_out.append(name)
        if left_out:
            self._warn(
                f"The namespaces {', '.join(left_out)} are left out, since another deployment may "
                "own them: restore each with --classifier NAME."
            )
        return states

    def _is_ours(self, name: str, restored: State) -> bool:
        """Whether a restore may write under that name, even with --force."""
        if self._owns_storage:
            return True
        store = self._unbound(name)
        if listed := self._classifiers.all().get(name):
            return listed.home == self._default
        if len(store.index.bases) or len(store.index.log):
            return self._classifiers.is_being_deleted(name)
        if copy := read_copy(store.unchecked):
            made = record_in(dump.state_in(copy))
            return made is not None and made.home == self._default
        # Any files are those of a restore that was cut short.
        is_free = store.stamp() is None and store.digests() <= needed_blobs(restored)
        return is_free and (not self._only_own or record_in(restored) is not None)

    def _is_there(self, name: str, restored: State, place: str | None) -> bool:
        """Whether the index is that one already or, for the store's own copy, a later one."""
        index, mark = self._unbound(name).index, mark_of(restored)
        return has_passed(index, mark) and (not place or len(index.log) == mark.entries)

    def _unbound(self, name: str) -> Store:
        """A store that goes by name alone, since a restore may change the identity."""
        return Store(self._settings.model_copy(update={"namespace": name}))

    def _files_of(self, name: str) -> Blobs:
        return self._home.under(f"{name}/{FORMAT}")

    def _place_of(self, name: str, place: str) -> str:
        return place if name == self._default else f"{place.rstrip('/')}/{_OTHERS}/{name}"

    def _copying(self, count: int, total: int) -> None:
        self._show("copying", count / total)
