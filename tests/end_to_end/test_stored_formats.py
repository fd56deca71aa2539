"""What a release stored must open in every later one. Never remake a released format's fixture.

`format-1.tar.gz` is an `everclass backup` of a tiny transformer from random weights. It learned
shades of red and green, then of blue, which was renamed `navy`; a batch of yellow was withdrawn.
"""

import tarfile
from pathlib import Path

from everclass import Client
from tests.support.pictures import shades, swatch
from tests.support.processes import Up, everclass


def test_format_1_opens_whole_and_goes_on_learning(tmp_path):
    with tarfile.open(Path(__file__).with_name("format-1.tar.gz")) as fixture:
        fixture.extractall(tmp_path / "stored", filter="data")
    assert everclass("restore", tmp_path / "stored", "--data", tmp_path / "data").returncode == 0
    with Up(tmp_path / "data") as up, Client(up.url) as client:

        def answers(*colours):
            return [each.label for each in client.classify(*map(swatch, colours)).predictions]

        assert answers("red", "green", "blue") == ["red", "green", "navy"]
        assert [(each.label, each.images) for each in client.classes()] == [
            ("red", 8),
            ("green", 8),
            ("navy", 8),
        ]
        assert [each.state for each in client.batches()] == ["active", "active", "aside"]
        assert [each.state for each in client.jobs()] == ["succeeded"] * 3
        assert [each.action for each in client.log()][-2:] == ["rename", "withdraw"]
        assert (len(client.models()), client.model().accuracy.all.n) == (7, 3)
        assert len(client.breakdown().classes) == 3

        purple = {f"purple/{n}.png": image for n, image in enumerate(shades("purple", range(8)))}
        assert client.wait(client.upload(purple).job).full.outcome == "promoted"
        assert answers("red", "blue", "purple") == ["red", "navy", "purple"]
        assert client.promote(1).labels == ["red", "green"]
