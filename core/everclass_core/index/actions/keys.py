"""Making and revoking keys. All of a service's keys are in its default classifier's index."""

import hashlib
import secrets
import uuid

from everclass_core.errors import Conflict, Invalid, NotFound, TooLarge
from everclass_core.index.log import record
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import Transaction
from everclass_core.records.keys import KeyInfo, NewKey, StoredKey

PREFIX = "evk_"
KEY_ACTIONS = ("create-key", "revoke-key")
MAX_KEYS = 10_000  # every service process holds them all


def digest_of_key(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def create_key(index: Index, info: KeyInfo, actor: str) -> NewKey:
    secret, name = PREFIX + secrets.token_urlsafe(32), info.name
    if name.upper().startswith("EVERCLASS_"):
        raise Invalid("bad_request", "The log gives such names to the settings: choose another.")

    def operation(tx: Transaction) -> None:
        if tx.keys.find(name):
            raise Conflict("name_taken", f"There is a key {name!r}: revoke it, or name another.")
        if len(tx.keys) >= MAX_KEYS:
            raise TooLarge("too_large", f"There are {MAX_KEYS} keys: revoke some.")
        tx.keys.put({name: StoredKey(**info.model_dump(), digest=digest_of_key(secret))})
        _mark_changed(tx)
        record(tx, actor, "create-key", repr(name), new=_logged(info))

    index.transact(operation)
    return NewKey(**info.model_dump(), key=secret)


def revoke_key(index: Index, name: str, actor: str, in_memory: KeyInfo | None = None) -> KeyInfo:
    """Deletes a key. One that an emptied Redis has lost can be revoked while it is `in_memory`."""

    def operation(tx: Transaction) -> KeyInfo:
        if (key := tx.keys.find(name) or in_memory) is None:
            raise NotFound("not_found", f"There is no key {name!r}: see `everclass keys`.")
        tx.keys.delete([name])
        _mark_changed(tx)
        record(tx, actor, "revoke-key", repr(name), old=_logged(key))
        return key

    return index.transact(operation)


def release_classifier(index: Index, classifier: str) -> None:
    """Takes a classifier off every key, so that a later one of its name inherits none."""

    def operation(tx: Transaction) -> None:
        for key in tx.keys.all():
            if classifier in key.classifiers:
                others = [each for each in key.classifiers if each != classifier]
                tx.keys.put({key.name: key.but(classifiers=others)})
                _mark_changed(tx)

    index.transact(operation)


def _mark_changed(tx: Transaction) -> None:
    # A counter could come back to the same number after a restore.
    tx.keys_revision.set(uuid.uuid4().hex)


def _logged(key: KeyInfo) -> dict[str, str]:
    return {"role": key.role, "classifiers": ", ".join(key.classifiers)}
