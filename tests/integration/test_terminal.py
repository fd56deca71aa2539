"""Users' text stays text in a terminal."""

import json

import pytest
from typer.testing import CliRunner

from everclass.main import app
from tests.support.pictures import shades
from tests.support.service import client_of_own_service

NAME = "a\x1b[2J\x9b31m\x07\u202eb.png"


@pytest.mark.parametrize("command", [["review"], ["images", "list", "red"]])
def test_a_files_name_gives_the_terminal_no_orders(lanes, settings, tmp_path, command):
    stored, kept = shades("red", [7000, 7001])
    (tmp_path / NAME).write_bytes(kept)
    with client_of_own_service(settings, review_size=10) as client:
        client.upload({f"red/{NAME}": stored})
        client.classify(tmp_path / NAME)
        client.context.observer.flush()
        table, listed = (
            CliRunner().invoke(app, [*command, "--url", client.url, *more], color=True).stdout
            for more in ([], ["--json"])
        )
    assert r"\u009b" in table
    assert set(table + listed).isdisjoint("\x1b\x9b\x07\u202e")
    assert any("\x9b" in each["name"] for each in json.loads(listed)["items"])
