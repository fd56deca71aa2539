from typing import Literal

from fastapi import APIRouter

from everclass_core.api import ModelInfo, Page
from everclass_core.errors import NotFound
from everclass_core.index import versions
from everclass_core.index.store import Index
from everclass_core.records import Version
from everclass_serving.context import Context, Ctx
from everclass_serving.routes.common import Number, Paged

router = APIRouter(prefix="/models", tags=["models"])


@router.get("")
def list_models(context: Ctx, paging: Paged) -> Page[ModelInfo]:
    """Versions, oldest first, rejected ones too."""
    found, cursor = paging.of(context.index.versions)
    return Page(items=_describe(context.index, found), next=cursor)


@router.get("/current")
def get_current_model(context: Ctx) -> ModelInfo:
    """The live version."""
    if (live := context.index.live_version()) is None:
        raise NotFound("no_model", "There is no model yet: upload images of two classes or more.")
    context.switcher.catch_up()
    return _describe(context.index, [live])[0]


@router.post("/rollback")
def roll_back(context: Ctx) -> ModelInfo:
    """Return to the last version that was live without the latest batch, which is set aside."""
    live = context.index.live_version()
    target = versions.rollback_target(context.index, live)
    return _promote(context, target, live.id if live else None, "rollback")


@router.get("/{version}")
def get_model(context: Ctx, version: Number) -> ModelInfo:
    """One version, with its accuracy on old, new and all classes."""
    return _describe(context.index, [context.index.versions[version]])[0]


@router.post("/{version}/promote")
def promote_model(context: Ctx, version: Number) -> ModelInfo:
    """Make a version live, without the gate. Learned batches that it lacks are set aside."""
    return _promote(context, context.index.versions[version], context.index.current(), "operator")


def _promote(
    context: Context, version: Version, replacing: int | None, by: Literal["operator", "rollback"]
) -> ModelInfo:
    context.switcher.check_loads(version)
    versions.promote_by_hand(context.index, version, replacing, by)
    context.switcher.catch_up()
    return _describe(context.index, [version])[0]


def _describe(index: Index, found: list[Version]) -> list[ModelInfo]:
    current, evaluations = index.current(), index.evaluations.many(each.id for each in found)
    return [
        ModelInfo(
            version=version.id,
            kind=version.kind,
            live=version.id == current,
            labels=[each.label for each in version.classes],
            classes=version.classes,
            batches=version.covers,
            accuracy=evaluations[version.id].accuracy,
            rejected=version.rejected,
            created_at=version.created_at,
        )
        for version in found
    ]
