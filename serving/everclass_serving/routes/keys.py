import time

from fastapi import APIRouter

from everclass_core.api.answers import Page
from everclass_core.errors import Conflict, Invalid
from everclass_core.index.actions.keys import create_key, revoke_key
from everclass_core.records.keys import EVERY_CLASSIFIER, KeyInfo, KeyRequest, NewKey
from everclass_serving.context import Ctx
from everclass_serving.http.keyring import TRUSTED_SECONDS
from everclass_serving.routes.common import LISTING, Actor, Limit

router = APIRouter(prefix="/keys", tags=["keys"])


@router.post("", status_code=201)
def make_key(context: Ctx, actor: Actor, body: KeyRequest) -> NewKey:
    """Make a key. Its secret is in this answer, and nowhere else."""
    keyring = context.hub.keyring
    settings = keyring.settings
    if settings.api_key is None and settings.no_auth:
        message = "This service lets anyone manage, so a key would guard nothing"
        raise Conflict("no_api_key", f"{message}: set EVERCLASS_API_KEY on it first.")
    names = sorted(set(body.classifiers or [context.name]))
    if unknown := set(names) - {EVERY_CLASSIFIER, *context.hub.classifiers.names()}:
        message = f"There is no classifier {min(unknown)!r}: see `everclass classifiers`."
        raise Invalid("unknown_classifier", message)
    info = KeyInfo(name=body.name, role=body.role, classifiers=names)
    key = create_key(keyring.index, info, actor)
    time.sleep(TRUSTED_SECONDS)
    return key


@router.get("", dependencies=[LISTING])
def list_keys(context: Ctx, cursor: str = "", limit: Limit = 100) -> Page[KeyInfo]:
    """The keys, by name, without their secrets."""
    keys = context.hub.keyring.index.keys.all()
    later = sorted((key for key in keys if key.name > cursor), key=lambda key: key.name)
    items = [KeyInfo(**key.model_dump()) for key in later[:limit]]
    return Page(items=items, next=items[-1].name if len(later) > limit else None)


@router.delete("/{name}")
def delete_key(context: Ctx, actor: Actor, name: str) -> KeyInfo:
    """Revoke a key. Once this is answered, no replica that can reach Redis admits it."""
    keyring = context.hub.keyring
    key = revoke_key(keyring.index, name, actor, keyring.named(name))
    time.sleep(TRUSTED_SECONDS)
    return KeyInfo(**key.model_dump())
