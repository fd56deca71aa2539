import logging
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic_core import from_json, to_json

from everclass_core.api.answers import ModelInfo, Outputs, Page
from everclass_core.api.edits import Switched, Versions
from everclass_core.errors import Conflict, NotFound
from everclass_core.index.actions import edits, promotion
from everclass_core.index.actions.metadata import metadata_of
from everclass_core.index.stores.review import embedding_space
from everclass_core.index.transactions.index import Index
from everclass_core.index.versions.history import kept_version
from everclass_core.records.scores import Breakdown
from everclass_core.records.versions import Version
from everclass_serving.context import Ctx
from everclass_serving.routes.common import Actor, Number, Paged, follow_up
from everclass_serving.routes.previews import DryRun

log = logging.getLogger(__name__)

router = APIRouter(prefix="/models", tags=["models"])

_MAX_CLASSES_IN_A_PAGE = 25_000  # over 1 MB; a thousand versions could otherwise name millions
_VERSIONS_AT_A_TIME = 10
_BYTES = "application/octet-stream"

WantedOutputs = Annotated[
    Outputs,
    Query(
        description="`numeric` leaves out `label`, for runtimes without strings. "
        "`basic` is only `probabilities`, `label` and `unknown`."
    ),
]
InInt8 = Annotated[bool, Query(description="Its int8 variant, which only ONNX Runtime runs.")]
Expect = Annotated[
    str | None,
    Query(
        pattern="^[0-9]{1,18}(-[0-9a-f]{16})?$",
        description="A dry run's `expect`, or just the version that must be live. If that no "
        "longer holds, the answer is 409.",
    ),
]


@router.get("", response_model=Page[ModelInfo])
def list_models(context: Ctx, paging: Paged) -> Response:
    """Versions, rejected ones too. A page ends early once it has named 25,000 classes."""
    index = context.index
    numbers, cursor = paging.numbers(len(index.versions))
    bare, classes, room = list[Version](), dict[int, Any](), _MAX_CLASSES_IN_A_PAGE
    for number, text in index.versions.as_json(numbers, at_a_time=_VERSIONS_AT_A_TIME):
        if room <= 0:
            cursor = str(number)
            break
        try:  # the classes stay plain fields: a record for each would take most of the time
            fields = from_json(text)
            labels = [each["label"] for each in fields["classes"]]
            bare.append(Version.model_validate(fields | {"classes": [], "rows": []}))
        except (ValueError, KeyError, TypeError):
            log.error("The record of version %d cannot be read: restore a backup.", number)
        else:
            classes[number] = {"labels": labels, "classes": fields["classes"]}
            room -= len(labels)
    items = [dict(info) | classes[info.version] for info in _describe_all(index, bare)]
    return Response(to_json({"items": items, "next": cursor}), media_type="application/json")


@router.get("/current")
def get_current_model(context: Ctx) -> ModelInfo:
    """The live version."""
    if (live := context.index.live_version()) is None:
        raise NotFound("no_model", "There is no model yet: upload images of two classes or more.")
    context.switcher.catch_up()
    return _describe(context.index, live)


@router.post("/rollback")
def roll_back(
    context: Ctx, actor: Actor, dry_run: DryRun = False, expect: Expect = None
) -> Switched:
    """Return to the last version that was live without the latest batch, which is set aside."""
    switch = promotion.roll_back(context.index, actor, expected=expect, dry_run=True)
    if not dry_run:
        context.switcher.check_loads(switch.target)
        # Were another version live by now, the target and the batch lost would be others too.
        switch = promotion.roll_back(context.index, actor, expected=switch.fingerprint)
        follow_up(context)
    return _describe_switch(context.index, switch, dry_run)


@router.post("/retire")
def retire_models(context: Ctx, actor: Actor, body: Versions) -> Versions:
    """Give up the weights of versions that are not in use, so that none can go live again."""
    edits.retire_versions(context.index, body.versions, actor)
    return body


@router.get("/{version}")
def get_model(context: Ctx, version: Number) -> ModelInfo:
    """One version, with its accuracy on old, new and all classes."""
    return _describe(context.index, context.index.versions[version])


@router.get("/{version}/breakdown")
def get_breakdown(context: Ctx, version: Number) -> Breakdown:
    """Accuracy by class, and the pairs of classes that it confuses most."""
    blob = context.index.evaluations[kept_version(context.index, version).id].breakdown
    return Breakdown.model_validate_json(context.blobs.get(blob)) if blob else Breakdown()


@router.get("/{version}/onnx", response_class=Response, responses={200: {"content": {_BYTES: {}}}})
def export_model(
    context: Ctx, version: Number, outputs: WantedOutputs = "all", int8: InInt8 = False
) -> Response:
    """One ONNX file, from pixels to labels, that runs without Everclass."""
    from everclass_serving.export.standalone import (
        standalone_onnx,  # few processes ever need `onnx`
    )

    found = kept_version(context.index, version)
    if int8:
        found = _in_int8(context.index, found)
    metadata = metadata_of(context.index, [each.id for each in found.classes])
    model = standalone_onnx(found, context.blobs, metadata, outputs)
    disposition = f'attachment; filename="everclass-{version}.onnx"'
    return Response(model, media_type=_BYTES, headers={"Content-Disposition": disposition})


@router.post("/{version}/promote")
def promote_model(
    context: Ctx, actor: Actor, version: Number, dry_run: DryRun = False, expect: Expect = None
) -> Switched:
    """Make a version live, without the gate. Learned batches that it lacks are set aside."""
    if not dry_run:
        context.switcher.check_loads(kept_version(context.index, version))
    switch = promotion.promote(context.index, version, actor, expected=expect, dry_run=dry_run)
    if not dry_run:
        follow_up(context)
    return _describe_switch(context.index, switch, dry_run)


def _in_int8(index: Index, version: Version) -> Version:
    """The version with its variant's graphs, provided that they passed with its own head."""
    if (promise := version.calibration.promise) and promise.verdict == "promised":
        raise Conflict("no_variant", "Its promise was not shown in int8: export it without that.")
    variant = index.variants.of(version)
    if variant and variant.servable and variant.verdict.version == version.id:
        graphs = variant.servable
        return version.but(trunk_onnx=graphs.trunk_onnx, top_onnx=graphs.top_onnx)
    failed = variant and not variant.verdict.passed and variant.verdict.message
    why = failed or "A worker judges a version's variant soon after it goes live."
    raise Conflict("no_variant", f"Version {version.id} has no int8 variant to export. {why}")


def _describe_switch(index: Index, switch: promotion.Switch, dry_run: bool) -> Switched:
    before, after = switch.before, switch.after
    had = {each.id: each.label for each in before.classes} if before else {}
    has = {each.id: each.label for each in after.classes}
    return Switched(
        # A dry run's remapped copy was never stored, so it has the target's number and scores.
        **dict(_describe(index, after.but(id=switch.target.id) if dry_run else after)),
        dry_run=dry_run,
        lost_classes=[label for each, label in had.items() if each not in has],
        lost_batches=switch.set_aside,
        gained_classes=[label for each, label in has.items() if each not in had],
        restored_batches=switch.restored,
        replaces=before.id if before else 0,
        effect=None if dry_run else switch.effect,
        stopped_jobs=switch.stopped_jobs,
        resumed_jobs=switch.resumed_jobs,
        expect=switch.fingerprint,
    )


def _describe(index: Index, version: Version) -> ModelInfo:
    index.evaluations[version.id]  # raises if it is damaged, where a listing leaves it out
    return _describe_all(index, [version])[0]


def _describe_all(index: Index, versions: list[Version]) -> list[ModelInfo]:
    numbers = [version.id for version in versions]
    live, retired, evaluations = (
        index.current.get(),
        set(index.retired.all()),
        index.evaluations.many(numbers),
    )
    return [
        ModelInfo(
            version=version.id,
            kind=version.kind,
            live=version.id == live,
            labels=[each.label for each in version.classes],
            classes=version.classes,
            batches=version.covers,
            accuracy=evaluations[version.id].accuracy,
            feedback=feedback,
            calibration=version.calibration,
            retired=version.id in retired,
            rejected=version.rejected,
            created_at=version.created_at,
            embedding_space=embedding_space(version),
            variants=verdicts,
        )
        for version, feedback, verdicts in zip(
            versions,
            index.traffic.feedback_accuracies(numbers),
            index.variants.verdicts(versions),
            strict=True,
        )
        if version.id in evaluations
    ]
