"""Commands that run Everclass. Each imports its role late, so that the others start quickly."""

import os
from pathlib import Path
from typing import Annotated

import typer

from everclass.parts import require
from everclass_core.process.machine import quick_imports
from everclass_core.settings import Settings, load_settings
from everclass_training.recipes.recipe import load_recipe

Host = Annotated[str, typer.Option(envvar="EVERCLASS_HOST", help="The address to listen on.")]
Port = Annotated[int, typer.Option(envvar="EVERCLASS_PORT", min=1, max=65535)]
NoAuth = Annotated[
    bool,
    typer.Option(
        "--no-auth",
        envvar="EVERCLASS_NO_AUTH",
        help="Listen beyond loopback without EVERCLASS_API_KEY.",
    ),
]
RecipeName = Annotated[
    str | None,
    typer.Option(
        envvar="EVERCLASS_RECIPE",
        help="A built-in recipe or a TOML file.",
        show_default="the stored one, else default",
    ),
]


def up(
    data: Annotated[
        Path, typer.Option(envvar="EVERCLASS_DATA", help="Where all state is kept.")
    ] = Path("everclass-data"),
    host: Host = "127.0.0.1",
    port: Port = 3000,
    recipe: RecipeName = None,
    no_auth: NoAuth = False,
) -> None:
    """Run Redis, the service and a worker on this machine, until Ctrl-C."""
    require("worker")
    from everclass.local.supervisor import run_up

    run_up(_settings(recipe, no_auth), data, host, port)


def serve(host: Host = "127.0.0.1", port: Port = 3000, no_auth: NoAuth = False) -> None:
    """Run the service alone, against EVERCLASS_REDIS_URL and EVERCLASS_BLOB_URL."""
    require("service")
    from everclass_serving.launch import check_address, run_service

    settings = _settings(None, no_auth)
    run_service(settings, check_address(host, port, settings), port)


def worker(
    recipe: RecipeName = None,
    check: Annotated[
        bool, typer.Option("--check", help="Only test whether a worker on this host is alive.")
    ] = False,
) -> None:
    """Run a worker alone, against EVERCLASS_REDIS_URL and EVERCLASS_BLOB_URL."""
    require("worker")
    if check:
        from everclass_training.worker.identity import check_own_worker

        return check_own_worker(load_settings())

    with quick_imports():
        from everclass_core.index.transactions.connection import be_patient
        from everclass_training.worker.app import run_worker

    be_patient()
    return run_worker(_settings(recipe))


def _settings(recipe: str | None, no_auth: bool = False) -> Settings:
    """Flags go into the environment, from which child processes read their settings."""
    if recipe:
        load_recipe(recipe)  # a mistake in it is reported before anything starts
        os.environ["EVERCLASS_RECIPE"] = recipe
    if no_auth:
        os.environ["EVERCLASS_NO_AUTH"] = "true"
    return load_settings()
