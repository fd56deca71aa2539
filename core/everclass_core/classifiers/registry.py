"""The classifiers of a deployment: its default namespace, and the others on the same storage.

Each classifier's own index is the truth about it. The list only remembers which identities were
found to belong to this blob store, and can be made again from the two.
"""

import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from redis.exceptions import NoPermissionError

from everclass_core.blobs.files import Refused
from everclass_core.blobs.index_copy import save_copy
from everclass_core.blobs.store import Mismatch, Store
from everclass_core.cache.work_files import remove_work_files
from everclass_core.classifiers.own_settings import home_of, settings_for
from everclass_core.classifiers.sent_recipes import check_sent_recipe
from everclass_core.errors import Conflict, Invalid, NotFound
from everclass_core.index.identity import identify
from everclass_core.index.log import record
from everclass_core.index.stores.analyses import Hold, advisory_lock
from everclass_core.index.stores.heartbeats import Heartbeats
from everclass_core.index.transactions.index import (
    DELETED,
    Index,
    no_such_classifier,
    prefix_of,
    prefixes_of,
)
from everclass_core.index.transactions.schema import State, Transaction
from everclass_core.index.transactions.server_files import rewrite_server_files
from everclass_core.index.upgrades import stored_tables
from everclass_core.records.classifiers import DEFAULT_ID, Classifier
from everclass_core.records.jobs import Lane
from everclass_core.records.record import FORMAT, utc_now
from everclass_core.settings import Settings

NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}"
MAX_CLASSIFIERS = 1000

QUIET_SECONDS = 2.0
"""Every process has noticed a deletion after this long, so the name can be used again."""
_MARKED_SECONDS = 60  # for a stalled process's last writes, which are then deleted too
_RECORD, _DELETION = "classifier", "delete-classifier"


class Classifiers:
    def __init__(self, settings: Settings) -> None:
        """`settings` are the deployment's own, which are the default classifier's."""
        self.default = Classifier(name=settings.namespace, id=DEFAULT_ID)
        self._settings = settings
        self._store = Store(settings)
        self._redis = self._store.index.keyspace.redis
        self._list = f"{settings.namespace}:classifiers:list"

    def all(self) -> dict[str, Classifier]:
        """Lists them by name, the default one first, in the same few calls however many."""
        found = self._read(self._redis.hgetall(self._list))
        return {each.name: each for each in (self.default, *found)}

    def names(self) -> list[str]:
        return list(self.all())

    def get(self, name: str) -> Classifier:
        if name == self.default.name:
            return self.default
        if re.fullmatch(NAME, name) and (listed := self._redis.hget(self._list, name)):
            for found in self._read({name: listed}):
                return found
        raise no_such_classifier(name)

    def settings_of(self, which: str | Classifier) -> Settings:
        """An `Index` or a `Store` made with these raises `NotFound` at a write once the classifier
        is deleted. Given a `Classifier`, this does not ask Redis."""
        classifier = self.get(which) if isinstance(which, str) else which
        is_default = classifier.id == DEFAULT_ID
        return self._settings if is_default else settings_for(self._settings, classifier)

    def discover(self) -> None:
        """Lists the namespaces that others made, or that a restore brought, if their index and
        their files are both here. Every process calls it at its start, and workers now and then."""
        with suppress(Refused):  # its credentials reach only its own namespace
            folders = self._store.under("").folders()
            for name in set(folders).difference(self.names()):
                with suppress(Mismatch, NotFound, NoPermissionError):
                    if re.fullmatch(NAME, name) and (identity := self._identity_here(name)):
                        self._redis.hset(self._list, name, identity)

    def create(
        self, name: str, recipe: str | dict[str, Any] | None = None, actor: str = "operator"
    ) -> Classifier:
        """Makes an empty classifier. Without a recipe, it starts with the default one's."""
        if not re.fullmatch(NAME, name):
            raise Invalid(
                "bad_name",
                "A classifier's name has up to 63 letters, digits, - and _, and starts with a "
                "letter or a digit.",
            )
        home = self._store.index
        if recipe is not None:
            self.check_recipe(recipe)
        self._store.verify()
        made = Classifier(
            name=name,
            id=uuid.uuid4().hex,
            home=self.default.name,
            created_at=utc_now(),
            recipe=recipe,
        )
        store, recipes = Store(self._unbound(name)), home.recipes.all()

        def begin(tx: Transaction) -> None:
            if tx.identity.get() is not None:
                raise _taken(name)
            tx.identity.set(made.id)
            tx.inherited_versions.set(0)
            tx.recipes.add(recipes)
            _put_record(tx, made)
            record(tx, actor, "create", f"Classifier {name}")

        self.free(name)
        with self._locked(name):
            self._check_unused(name)
            self._redis.hset(self._list, name, made.id)
            store.index.transact(begin)
            save_copy(store)  # which stamps the store, and outlives Redis
            Index(self.settings_of(made)).deliveries.begin()
        return made

    def check_recipe(self, recipe: str | dict[str, Any]) -> None:
        """Refuses a recipe that could read a file, other than the default classifier's weights."""
        home = self._store.index
        base = home.working_base(home.live_version())
        tables = stored_tables(base) if base else {}
        backbones = (each.get("backbone", {}) for each in (tables, tables.get("cuda", {})))
        trusted = [each["weights"] for each in backbones if "weights" in each]
        check_sent_recipe(recipe, home.recipes.all(), trusted)

    def delete(self, name: str, actor: str = "operator") -> Classifier:
        """Deletes a classifier and all that it holds. One transaction ends it, and its jobs; if
        the rest is cut short, a worker finishes it."""
        classifier = self.get(name)
        if classifier.id == DEFAULT_ID:
            message = f"{name} is the default classifier, which cannot be deleted."
            raise Conflict("default_classifier", message)
        if self.has_other_workers(classifier):
            message = f"Another deployment's workers are running {name}: stop them first."
            raise Conflict("classifier_in_use", message)
        store = Store(self.settings_of(classifier))
        store.verify()

        def end(tx: Transaction) -> None:
            tx.identity.set(f"{DELETED}{time.time()}")
            for lane in Lane:
                tx.lease(lane).delete()

        store.index.transact(end)
        # By its id, since those who may read the default classifier's log need not know its name.
        detail = f"Classifier {classifier.id}"
        self._store.index.transact(lambda tx: record(tx, actor, _DELETION, detail))
        self._clear(name, keep_mark=True)
        rewrite_server_files(store.index)  # which hold its labels and its files' names
        return classifier

    def deleted(self) -> set[str]:
        """The ids of those that this deployment has deleted, by its log."""
        entries = (entry for _, entry in self._store.index.log.scan() if entry.action == _DELETION)
        return {entry.detail.removeprefix("Classifier ") for entry in entries}

    def is_being_deleted(self, name: str) -> bool:
        return self._deleted_since(name) is not None

    def take_in(self, name: str) -> None:
        """Makes a restored classifier this deployment's own, unless its maker is here too."""
        index = Index(self._unbound(name))
        made = record_in(index)
        if made and made.home not in self.all():
            index.transact(lambda tx: _put_record(tx, made.but(home=self.default.name)))

    def has_other_workers(self, classifier: Classifier) -> bool:
        """Whether another deployment is running it, as its default or as one that it made."""
        homes = {classifier.name, classifier.home or classifier.name} - {home_of(self._settings)}
        return any(Heartbeats(self._redis, "", prefix_of(each)).living_workers() for each in homes)

    def free(self, name: str) -> None:
        """Finishes a deletion of that name, if there is one, so that it can be used again."""
        if (age := self._deleted_since(name)) is not None:
            time.sleep(min(max(QUIET_SECONDS - age, 0), QUIET_SECONDS))
            self._clear(name, keep_mark=False)

    def finish_deletions(self) -> None:
        """Deletes what a crash, or a process that had not yet noticed, left of deleted ones."""
        for name in set(self._redis.hkeys(self._list)).difference(self.names()):
            if (age := self._deleted_since(name)) is not None:
                self._clear(name, keep_mark=abs(age) < _MARKED_SECONDS)

    def _read(self, listed: dict[str, str]) -> list[Classifier]:
        names = sorted(listed)
        keys = [prefix_of(name) + key for name in names for key in ("identity", _RECORD)]
        texts = self._redis.mget(keys) if keys else []
        return [
            Classifier.model_validate_json(text).but(name=name, id=identity)
            if text
            else Classifier(name=name, id=identity)
            for name, identity, text in zip(names, texts[::2], texts[1::2], strict=True)
            if identity == listed[name]
        ]

    def _unbound(self, name: str) -> Settings:
        return self._settings.model_copy(update={"namespace": name})

    def _identity_here(self, name: str) -> str | None:
        """Raises `Mismatch` if the namespace's index describes another blob store."""
        if not self._redis.exists(prefix_of(name) + "identity", prefix_of(name) + "bases"):
            return None
        store = Store(self._unbound(name))
        if store.stamp() is None and not len(store.index.bases):
            return None  # an empty index would fit any store
        store.verify()
        return store.index.transact(identify).instance

    def _check_unused(self, name: str) -> None:
        names = self.names()
        if name.lower() in map(str.lower, names):  # some file systems ignore case
            raise _taken(name)
        if len(names) >= MAX_CLASSIFIERS:
            message = f"There are {MAX_CLASSIFIERS} classifiers already: delete one first."
            raise Conflict("too_many_classifiers", message)
        if self._keys_of(name) or not self._store.under(name).is_empty():
            raise Conflict(
                "name_in_use",
                f"Redis or the blob store holds something else under the name {name}: choose "
                "another, or run `everclass restore` if Redis has lost that classifier.",
            )

    def _deleted_since(self, name: str) -> float | None:
        identity = self._redis.get(prefix_of(name) + "identity") or ""
        is_deleted = identity.startswith(DELETED)
        return time.time() - float(identity.removeprefix(DELETED)) if is_deleted else None

    def _clear(self, name: str, *, keep_mark: bool) -> None:
        """Deletes what a namespace holds, for as long as its index says that it is deleted."""
        with self._locked(name) as hold:

            def is_still_deleted() -> bool:
                return hold() and self.is_being_deleted(name)

            for part in FORMAT, "review":
                self._store.under(f"{name}/{part}").clear(is_still_deleted)
            if not is_still_deleted():
                return
            remove_work_files(self._unbound(name))
            mark = prefix_of(name) + "identity"
            if keys := self._keys_of(name) - ({mark} if keep_mark else set()):
                self._redis.unlink(*keys)
            if not keep_mark:
                self._redis.hdel(self._list, name)

    def _keys_of(self, name: str) -> set[str]:
        keys = self._redis.scan_iter(f"{name}:*", count=10_000)
        return {key for key in keys if key.startswith(prefixes_of(name))}

    @contextmanager
    def _locked(self, name: str) -> Iterator[Hold]:
        with advisory_lock(self._redis, f"{name.lower()}:classifier-lock") as hold:
            while not hold():
                time.sleep(0.05)
            yield hold


def siblings_of(settings: Settings) -> Iterator[Store]:
    """Yields the stores of the deployment's other classifiers, the default one's first."""
    values: dict[str, Any] = dict(settings) | {"namespace": home_of(settings)}
    classifiers = Classifiers(Settings.model_construct(**values))
    for each in classifiers.all().values():
        if each.name != settings.namespace:
            yield Store(classifiers.settings_of(each))


def record_in(state: State) -> Classifier | None:
    """What an index says of its classifier's making; None if it began as a default one."""
    text = state.keyspace.string(_RECORD)
    return Classifier.model_validate_json(text) if text else None


def _put_record(tx: Transaction, classifier: Classifier) -> None:
    tx.keyspace.write("string", _RECORD, {"": classifier.model_dump_json()})


def _taken(name: str) -> Conflict:
    return Conflict("classifier_exists", f"There is a classifier {name} already: choose another.")
