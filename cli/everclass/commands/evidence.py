"""`everclass evaluate`, `compare`, `spot-checks` and `threshold`."""

from pathlib import Path
from typing import Annotated

import typer

from everclass.client import Client
from everclass.commands.output import (
    AsJson,
    Url,
    note,
    open_for_writing,
    print_json,
    print_table,
    report,
    say,
)
from everclass.commands.uploading import FollowLinks, LiteralLabels, with_flags
from everclass.report import rate_text, render_report
from everclass_core.api.evidence import Evidence
from everclass_core.errors import EverclassError, Invalid
from everclass_core.records.review import REVIEW_IS_OFF

_ROWS = 10

ReportFile = Annotated[
    Path | None,
    typer.Option("--report", dir_okay=False, help="Also write all of it as one HTML file."),
]
AsForUpload = Annotated[str | None, typer.Option(help="As for `everclass upload`.")]


def evaluate(
    path: Annotated[Path, typer.Argument(exists=True, help="Labelled images, as for an upload.")],
    version: Annotated[int | None, typer.Option(min=1, show_default="the live one")] = None,
    against: Annotated[int | None, typer.Option(min=1, help="A version to compare with.")] = None,
    report_file: ReportFile = None,
    label: AsForUpload = None,
    label_column: AsForUpload = None,
    labels_from: AsForUpload = None,
    encoding: AsForUpload = None,
    literal_labels: LiteralLabels = False,
    follow_links: FollowLinks = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Score a version on labelled images, without storing them."""
    _check_writable(report_file)
    reading = {
        "label": label,
        "label_column": label_column,
        "labels_from": labels_from,
        "encoding": encoding,
    }
    with Client(url) as client:
        note("classifying...")
        try:
            found = client.evaluate(
                path,
                version,
                against=against,
                literal_labels=literal_labels,
                follow_links=follow_links,
                **reading,
            )
        except EverclassError as error:
            error.message = with_flags(error.message)
            raise
    _show(found, report_file, as_json)


def compare(
    version: Annotated[int, typer.Argument(min=1, help="See `everclass models`.")],
    against: Annotated[int | None, typer.Argument(min=1, show_default="the live one")] = None,
    report_file: ReportFile = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Compare two versions on the held-out images, and on kept traffic."""
    _check_writable(report_file)
    with Client(url) as client:
        _show(client.compare(version, against), report_file, as_json)


def spot_checks(
    image: Annotated[str | None, typer.Argument(help="The id of an image that waits.")] = None,
    label: Annotated[str | None, typer.Argument(help="Its true label, of a known class.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show accuracy in production, or label one of the random images that it is measured on."""
    if image and not label:
        raise Invalid("bad_request", "Give the image's true label after its id.")
    with Client(url) as client:
        if image and label:
            client.spot_check(image, label)
        elif not client.status().review_size:
            note(REVIEW_IS_OFF)
        found = client.spot_checks()
    if as_json:
        print_json(found)
        return
    rates = {"all": found.all, "old": found.old, "new": found.new}
    print_table(("classes", "accuracy"), ((name, rate_text(each)) for name, each in rates.items()))
    if found.unchecked:
        say(f"No spot check covers: {', '.join(found.unchecked)}.")
    if found.images:
        print_table(("id", "waits for a label"), ((each.id, each.name) for each in found.images))


def threshold(
    precision: Annotated[
        float | None, typer.Option(help="How often an accepted answer must be right, such as 0.99.")
    ] = None,
    confidence: Annotated[
        float | None, typer.Option(help="Or the least confidence that is accepted, such as 0.9.")
    ] = None,
    off: Annotated[bool, typer.Option("--off", help="Return to the default floor.")] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Set or show which answers are accepted."""
    if (given := off + (precision is not None) + (confidence is not None)) > 1:
        raise Invalid("bad_request", "Give only one of --precision, --confidence and --off.")
    with Client(url) as client:
        found = (
            client.set_threshold(precision, confidence=confidence) if given else client.threshold()
        )
    if not found.is_in_force:
        text = "That is stored, but not yet in force: it needs a worker. See `everclass status`."
    elif found.promise:
        start = found.promise.accept_from
        accepts = f" It accepts a confidence of {start:.4f} or more." if start else ""
        text = f"Version {found.version}: {found.promise.message}{accepts}"
    elif found.precision:
        text = "There is no model yet. Each version will work out its own threshold."
    elif found.confidence is not None:
        text = f"An answer that is not unknown is accepted from a confidence of {found.confidence}."
    else:
        text = (
            "The default floor holds: an answer that is not unknown is accepted from a confidence "
            "of 0.8, or more beside a class of few photos."
        )
    report(found, as_json, text)


def _check_writable(file: Path | None) -> None:
    if file and not file.parent.is_dir():
        raise Invalid("bad_file", f"There is no folder {file.parent}: choose another place.")


def _show(found: Evidence, report_file: Path | None, as_json: bool) -> None:
    for skipped in found.skipped:
        note(f"skipped {skipped.name}: {skipped.reason}")
    print_json(found) if as_json else _print(found)
    if report_file:
        with open_for_writing(report_file) as file:
            file.write(render_report(found))
        note(f"Wrote {report_file}.")


def _print(found: Evidence) -> None:
    own, against = found.scores, found.against
    print_table(
        ("version", "accuracy", "accepted", "right among those", "never predicted"),
        (
            (
                s.version,
                *map(rate_text, (s.accuracy, s.coverage, s.accepted_precision)),
                ", ".join(s.never_predicted),
            )
            for s in ([own, against.other] if against else [own])
        ),
    )
    say(f"\nVersion {own.version} by class, with 95% intervals:")
    print_table(
        ("class", "recall", "precision"),
        ((each.label, rate_text(each.recall), rate_text(each.precision)) for each in own.classes),
    )
    if own.confusions:
        say("\nThe commonest confusions:")
        rows = ((each.label, each.taken_for, each.count) for each in own.confusions[:_ROWS])
        print_table(("class", "taken for", "images"), rows)
    if against:
        say(
            f"\nAgainst version {against.other.version}, version {own.version} lost {against.lost} "
            f"images and gained {against.gained} (p = {against.p_value:.2g})."
        )
    if against and against.classes:
        print_table(
            (
                "class",
                f"version {against.other.version}",
                f"version {own.version}",
                "lost",
                "gained",
            ),
            (
                (c.label, rate_text(c.other_recall), rate_text(c.recall), c.lost, c.gained)
                for c in against.classes
            ),
        )
    if found.traffic:
        say(
            "\nOn kept traffic, which is harder than most, they disagree on "
            f"{rate_text(found.traffic.rate)}."
        )
    if found.notes:
        say("\n".join(["", *found.notes]))
