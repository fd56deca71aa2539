"""A data folder with a tiny trained transformer, which needs no download and no first phase."""

import tarfile
from pathlib import Path

from tests.support.pictures import shades
from tests.support.processes import everclass

_BACKUP = Path(__file__).parents[1] / "end_to_end" / "stored" / "format-1.tar.gz"


def tiny_data(folder):
    """It knows red, green and navy, and has a withdrawn batch of yellow."""
    with tarfile.open(_BACKUP) as fixture:
        fixture.extractall(folder / "fixture", filter="data")
    assert everclass("restore", folder / "fixture", "--data", folder / "data").returncode == 0
    return folder / "data"


def colour_files(colour, numbers):
    return {f"{colour}/{n}.png": shades(colour, [n])[0] for n in numbers}
