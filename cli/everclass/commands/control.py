"""Commands that control learning, and undo it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from everclass.client import Client
from everclass.commands.output import AsJson, Url, Yes, confirm, report
from everclass.commands.waiting import check_outcome, follow
from everclass_core.api.answers import Outputs
from everclass_core.api.edits import Switched
from everclass_core.errors import Invalid
from everclass_training.recipes.recipe import builtin_names
from everclass_training.recipes.tables import tables_for_both

JobId = Annotated[int, typer.Argument(min=1, help="See `everclass jobs`.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only say what would change.")]
Expect = Annotated[
    str | None, typer.Option(help="Refuse unless it does what the dry run that gave this said.")
]


def cancel(job: JobId, url: Url = None, as_json: AsJson = False) -> None:
    """Stop a job. A quick version that it has made stays live."""
    with Client(url) as client:
        report(found := client.cancel(job), as_json, f"Job {job} is {found.state}.")


def retry(job: JobId, url: Url = None, as_json: AsJson = False) -> None:
    """Learn a batch that is set aside or head-only."""
    with Client(url) as client:
        report(found := client.retry(job), as_json, f"Job {job} is {found.state}.")


def promote(
    version: Annotated[int, typer.Argument(min=1, help="See `everclass models`.")],
    dry_run: DryRun = False,
    expect: Expect = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Make a version live, without the gate."""
    with Client(url) as client:
        result = client.promote(version, dry_run=dry_run, expect=expect)
    report(result, as_json, _switch_text(result, "Would promote", f"promote {version}"))


def rollback(
    dry_run: DryRun = False,
    expect: Expect = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Return to the version before the latest batch, and set that batch aside."""
    with Client(url) as client:
        result = client.rollback(dry_run=dry_run, expect=expect)
    report(result, as_json, _switch_text(result, "Would return to", "rollback"))


def withdraw(
    batch: Annotated[int, typer.Argument(min=1, help="See `everclass batches`.")],
    dry_run: DryRun = False,
    expect: Expect = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Take one batch out of the model, and keep the later ones."""
    with Client(url) as client:
        if dry_run:
            plan = client.preview_withdrawal(batch)
            exactly = f"To do exactly this: everclass withdraw {batch} --expect {plan.expect}"
            report(plan, as_json, f"{plan.describe()}\n{exactly}")
            return
        found = client.withdraw(batch, expect=expect)
    done = f"Batch {batch} is set aside; `everclass retry {found.job}` undoes that."
    if kept := sum(found.repeated_by_class.values()):
        done += f" Other batches also sent {kept} of its training images, which stay in use."
    report(found, as_json, f"{done} {found.effect.message}")


def retire(
    versions: Annotated[list[int], typer.Argument(min=1, help="See `everclass models`.")],
    yes: Yes = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Give up versions' weights, so that they can never go live again."""
    named = ", ".join(map(str, versions))
    confirm(yes, f"Retire versions {named} for good?")
    with Client(url) as client:
        report(client.retire(versions), as_json, f"Retired versions {named}.")


def pause(url: Url = None, as_json: AsJson = False) -> None:
    """Keep learning, but promote nothing until told to."""
    with Client(url) as client:
        report(client.pause(), as_json, "Paused: new versions wait for `everclass promote`.")


def resume(url: Url = None, as_json: AsJson = False) -> None:
    """Promote automatically again."""
    with Client(url) as client:
        report(client.resume(), as_json, "Resumed: what was held back goes through the gate.")


def rebuild(
    recipe: Annotated[
        str | None,
        typer.Option(help="A built-in recipe or a TOML file.", show_default="the present one"),
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the job's end.")] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Learn all images in use afresh, while the live version keeps serving."""
    with Client(url) as client:
        # A file is resolved here, where it is.
        named = recipe is None or recipe in builtin_names()
        job = client.rebuild(recipe if named else tables_for_both(str(recipe)))
        job = follow(client, job.id) if wait else job
    report(job, as_json, f"Job {job.id}, a rebuild: {job.state}.")
    check_outcome(job)


def export(
    file: Annotated[Path, typer.Argument(dir_okay=False, help="The ONNX file to write.")],
    version: Annotated[int | None, typer.Option(min=1, show_default="the live one")] = None,
    outputs: Annotated[
        Outputs,
        typer.Option(
            help="numeric leaves out label, for OpenCV; "
            "basic leaves out accepted, familiarity and class_id."
        ),
    ] = "all",
    int8: Annotated[bool, typer.Option("--int8", help="The variant that passed the gate.")] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Write one ONNX file, from pixels to labels, that runs without Everclass."""
    with Client(url) as client:
        try:
            model = client.export(file, version, outputs=outputs, int8=int8)
        except OSError as error:
            advice = f"Cannot write {file} ({error.strerror}): choose another place."
            raise Invalid("bad_file", advice) from None
    report(
        model, as_json, f"Wrote version {model.version}, {len(model.labels)} classes, to {file}."
    )


def _switch_text(result: Switched, would: str, command: str) -> str:
    def listed(items: Iterable[object]) -> str:
        return ", ".join(map(str, items)) or "none"

    lines = [
        f"{would} version {result.version}."
        if result.dry_run
        else f"Version {result.version} is live with {len(result.labels)} classes.",
        f"Classes lost: {listed(result.lost_classes)}.",
        f"Batches set aside: {listed(result.lost_batches)}.",
    ]
    if result.gained_classes:
        lines.append(f"Classes gained: {listed(result.gained_classes)}.")
    if result.restored_batches:
        lines.append(f"Batches brought back: {listed(result.restored_batches)}.")
    if result.stopped_jobs:
        lines.append(f"Jobs stopped unfinished: {listed(result.stopped_jobs)}.")
    if result.resumed_jobs:
        lines.append(f"Jobs that go on: {listed(result.resumed_jobs)}.")
    if result.dry_run:
        lines.append(f"To do exactly this: everclass {command} --expect {result.expect}")
    elif result.effect and result.effect.refit:
        lines.append(result.effect.message)
    return "\n".join(lines)
