import time
from contextlib import suppress

from fastapi import APIRouter, Request

from everclass_core.api.answers import Page
from everclass_core.api.classifiers import ClassifierInfo, NewClassifier
from everclass_core.errors import Conflict, EverclassError
from everclass_core.index.actions.keys import release_classifier
from everclass_core.process.broker import wake_worker
from everclass_core.records.jobs import Lane
from everclass_serving.context import Context, Ctx
from everclass_serving.http.keyring import TRUSTED_SECONDS
from everclass_serving.http.roles import caller_of
from everclass_serving.open_inference.messages import MODEL
from everclass_serving.routes.common import Actor, Paged

router = APIRouter(prefix="/classifiers", tags=["classifiers"])


@router.get("")
def list_classifiers(request: Request, context: Ctx, paging: Paged) -> Page[ClassifierInfo]:
    """The classifiers that the key knows: the default one, and then the others by name."""
    context.hub.refresh()
    known = [each for each in context.hub.contexts() if caller_of(request.scope).knows(each.name)]
    numbers, cursor = paging.numbers(len(known))
    return Page(items=[_describe(known[number - 1]) for number in numbers], next=cursor)


@router.post("", status_code=201)
def create_classifier(context: Ctx, actor: Actor, body: NewClassifier) -> ClassifierInfo:
    """Make an empty classifier. Its API is this one, under `/classifiers/NAME`."""
    hub = context.hub
    if body.name == MODEL != hub.default.name:
        message = f"Under /v2, `{MODEL}` names the default classifier: choose another name."
        raise Conflict("name_in_use", message)
    hub.classifiers.create(body.name, body.recipe, actor)
    wake_worker(hub.celery, Lane.PHASE)
    return _describe(hub.look_up(body.name))


@router.delete("/{name}")
def delete_classifier(context: Ctx, actor: Actor, name: str) -> ClassifierInfo:
    """Delete a classifier for good, with its images, versions and log. Keys lose it."""
    hub = context.hub
    doomed = hub.look_up(name)
    described = _describe(doomed)
    # First, in case this process dies, unless the deletion is about to be refused.
    if not doomed.is_default and not hub.classifiers.has_other_workers(doomed.record):
        release_classifier(hub.default.index, name)
    hub.classifiers.delete(name, actor)
    release_classifier(hub.default.index, name)
    hub.refresh()
    time.sleep(TRUSTED_SECONDS)  # by then every process knows
    return described


def _describe(context: Context) -> ClassifierInfo:
    record, number, live = context.record, context.index.current.get(), context.switcher.live
    if number and (live is None or live.id != number):
        live = None
        with suppress(EverclassError):  # its record is damaged
            live = context.index.versions[number]
    return ClassifierInfo(
        name=record.name,
        default=context.is_default,
        recipe="custom" if isinstance(record.recipe, dict) else record.recipe,
        created_at=record.created_at,
        live_version=number,
        classes=len(live.classes) if number and live else 0,
        open_jobs=len(context.index.open_jobs.all()),
        loaded=context.switcher.model is not None,
    )
