"""Making, listing and revoking keys."""

from collections.abc import Sequence
from urllib.parse import quote

from everclass.calls.connection import Connection
from everclass_core.api.answers import Page
from everclass_core.records.keys import KeyInfo, NewKey, Role


class KeyCalls(Connection):
    def api_keys(self) -> list[KeyInfo]:
        return self._list(Page[KeyInfo], "keys")

    def create_key(self, name: str, role: Role, classifiers: Sequence[str] | None = None) -> NewKey:
        """Makes a key for `classifiers`, or "*" for all. By default it is for this one alone."""
        names = [classifiers] if isinstance(classifiers, str) else classifiers
        body = {"name": name, "role": role, "classifiers": names}
        return self._call(NewKey, "POST", "keys", json=body)

    def revoke_key(self, name: str) -> KeyInfo:
        return self._call(KeyInfo, "DELETE", f"keys/{quote(name, safe='')}")
