"""Has a release write a data folder with two namespaces. Run it as `make.py`.

`everclass` knows red and green, and `leaves` knows green and blue. Their green photos are the same.
The backup that `pack` expects holds only `everclass`.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from make import RECIPE, learn, listings, pack, photos, settle

from everclass import Client
from tests.support.processes import Up, everclass

COLOURS = {"everclass": ("red", "green"), "leaves": ("green", "blue")}
SETTINGS = {"device": "cpu", "precision": "float32", "lease_seconds": 120}


def main(archive):
    folder, listed = Path(tempfile.mkdtemp()), {}
    data, recipe = folder / "data", folder / "tiny.toml"
    recipe.write_text(RECIPE)
    for name, colours in COLOURS.items():
        with (
            Up(data, "--recipe", recipe, namespace=name, **SETTINGS) as up,
            Client(up.url) as client,
        ):
            learn(client, photos(*colours, numbers=range(12)))
            settle(client)
            listed[name] = listings(client)
    (folder / "listings.json").write_text(json.dumps(listed))
    assert everclass("backup", folder / "backup", "--data", data).returncode == 0
    shutil.rmtree(data / "logs")  # these two name paths of the machine
    (data / "redis/address").unlink()
    pack(folder, archive)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main(sys.argv[1])
