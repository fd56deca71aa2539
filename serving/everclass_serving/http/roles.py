"""What each route needs, and what each caller may do."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from starlette.types import Scope

from everclass_core.errors import Forbidden
from everclass_core.records.keys import EVERY_CLASSIFIER, Role

Need = Literal["anyone", "any key", "owner"] | Role
"""The owner manages every classifier."""

CALLER = "everclass.caller"

_GRANTS: dict[Role, set[Role]] = {
    "classify": {"classify"},
    "feedback": {"classify", "feedback"},
    "read": {"classify", "read"},
    "manage": {"classify", "feedback", "read", "manage"},
}
_BY_PATH: dict[Need, re.Pattern[str]] = {
    "anyone": re.compile(
        r"/|/console/.*|/livez|/readyz|/metrics|/openapi\.json"
        r"|/v2/health/.*|/v2/models/[^/]+(/versions/[^/]+)?/ready"
    ),
    "any key": re.compile(r"/v2/?"),
    "classify": re.compile(r"/v1/(classify|console/thumbnail|console/caller)/?|/v2/.*"),
    "feedback": re.compile(r"/v1/feedback/?"),
    "read": re.compile(r"/v1/console/gone"),
    "owner": re.compile(r"/v1/keys(/.*)?"),
}
_CLASSIFIERS = re.compile(r"/v1/classifiers(/.*)?")


def role_needed(method: str, path: str) -> Need:
    """What a request needs. A route that is not named here takes `read` to GET, else `manage`."""
    for need, pattern in _BY_PATH.items():
        if pattern.fullmatch(path):
            return need
    if method in ("GET", "HEAD"):
        return "read"
    return "owner" if _CLASSIFIERS.fullmatch(path) else "manage"


@dataclass(frozen=True)
class Caller:
    name: str | None = None  # of the key
    role: Role | None = None
    classifiers: Collection[str] = (EVERY_CLASSIFIER,)

    @property
    def is_owner(self) -> bool:
        return self.role == "manage" and EVERY_CLASSIFIER in self.classifiers

    def knows(self, classifier: str) -> bool:
        return EVERY_CLASSIFIER in self.classifiers or classifier in self.classifiers

    def may(self, role: Role, classifier: str) -> bool:
        return self.role is not None and role in _GRANTS[self.role] and self.knows(classifier)

    def require(self, need: Need, classifier: str) -> None:
        """Refuses in the same words whether or not the classifier exists."""
        if need in ("anyone", "any key"):
            return
        if need != "owner" and not self.knows(classifier):
            own = ", ".join(f"/classifiers/{each}" for each in list(self.classifiers)[:5])
            advice = f"ask under {own}, or use another" if own else "use another"
            raise Forbidden("other_classifier", f"This key is not for that classifier: {advice}.")
        if self.is_owner or (need != "owner" and self.may(need, classifier)):
            return
        wanted = "`manage` for all classifiers" if need == "owner" else f"`{need}`"
        raise Forbidden(
            "classify_only" if self.role in ("classify", "feedback") else "role_too_low",
            f"This key's role is `{self.role}`: use one with the role {wanted}.",
        )


def caller_of(scope: Scope) -> Caller:
    caller: Caller = scope[CALLER]
    return caller
