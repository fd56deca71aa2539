"""`everclass trial`."""

from typing import Annotated

import typer

from everclass.client import Client
from everclass.commands.output import AsJson, Url, pass_on, print_json, print_table, report, say
from everclass_core.records.trials import TrialReport

trial = typer.Typer(help="Show how a version on trial compares with the live one.")

_ROWS = 10


@trial.callback(invoke_without_command=True)
def show(context: typer.Context, url: Url = None, as_json: AsJson = False) -> None:
    if pass_on(context, url, as_json):
        return
    with Client(url) as client:
        found = client.trial()
    if as_json:
        print_json(found)
        return
    say(_headline(found))
    if found.agreement is not None:
        say(f"It agrees with the live version on {found.agreement:.1%} of {found.compared} images.")
    if (live := found.feedback.live) and (tried := found.feedback.trial):
        say(
            f"On {live.n} photos with feedback it is right on {tried.value:.1%}, and the live "
            f"version on {live.value:.1%}: {found.feedback.gained} gained, "
            f"{found.feedback.lost} lost."
        )
    if changes := found.changes[:_ROWS]:
        rows = ((each.live_label, each.trial_label, each.count) for each in changes)
        print_table(("live", "on trial", "images"), rows)
    if images := found.differences[:_ROWS]:
        kept = ((each.name, each.live_label, each.trial_label, each.id) for each in images)
        print_table(("kept image", "live", "on trial", "id"), kept)


@trial.command()
def start(
    version: Annotated[int, typer.Argument(min=1, help="See `everclass models`.")],
    share: Annotated[
        float, typer.Option(min=0, max=1, help="Of requests that it answers; 0 is a shadow.")
    ] = 0,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Run a kept version beside the live one, or change its share."""
    with Client(url) as client:
        found = client.start_trial(version, share)
    report(found, as_json, _headline(found))


@trial.command()
def stop(url: Url = None, as_json: AsJson = False) -> None:
    """Let the live version answer alone again."""
    with Client(url) as client:
        found = client.stop_trial()
    report(found, as_json, _headline(found))


def _headline(found: TrialReport) -> str:
    stands = "is on trial" if found.state == "running" else "is no longer on trial"
    return f"Version {found.version} {stands}. {found.message}"
