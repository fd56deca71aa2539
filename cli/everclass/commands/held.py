"""`everclass held`."""

from typing import Annotated

import typer

from everclass.client import Client
from everclass.commands.output import AsJson, Url, pass_on, print_json, print_table, report

held = typer.Typer(help="List the batches that are held because their labels look swapped.")

HeldJob = Annotated[int, typer.Argument(min=1, help="See `everclass held`.")]


@held.callback(invoke_without_command=True)
def list_held(context: typer.Context, url: Url = None, as_json: AsJson = False) -> None:
    if pass_on(context, url, as_json):
        return
    with Client(url) as client:
        jobs = client.held()
    if as_json:
        print_json(jobs)
        return
    rows = (
        (job.id, job.batch, each.count, each.label, each.suggested, each.images[0])
        for job in jobs
        for each in job.disputes
    )
    print_table(("job", "batch", "photos", "labelled", "look like", "for example"), rows)


@held.command()
def confirm(job: HeldJob, url: Url = None, as_json: AsJson = False) -> None:
    """Learn the batch as it is labelled."""
    with Client(url) as client:
        report(client.confirm_held(job), as_json, f"Job {job} is queued, with the given labels.")


@held.command()
def relabel(job: HeldJob, url: Url = None, as_json: AsJson = False) -> None:
    """Give the disputed photos the suggested labels, and learn the batch."""
    with Client(url) as client:
        report(client.relabel_held(job), as_json, f"Job {job} is queued, relabelled as suggested.")
