"""Has a release write a data folder and a backup, and packs them with its own listings of them.

    git worktree add /tmp/release RELEASE
    cd /tmp/release && PYTHONPATH=$PWD:$PWD/cli:$PWD/core:$PWD/serving:$PWD/training \\
        python PATH/TO/make.py RELEASE.tar.xz

The imports below are that release's. An archive is made once, and never changed.
"""

import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from everclass import Client
from tests.support.pictures import noise, shades
from tests.support.processes import Up, eventually, everclass

RECIPE = """
[backbone]
weights = "random"
image_size = 42
trained_blocks = 1
options = { embed_dim = 16, num_heads = 2, depth = 2, mlp_ratio = 1, init_values = 1 }
[exemplars]
per_class = 5
"""
A_CENTURY = 100 * 365 * 24 * 3600
SETTINGS = {
    "device": "cpu",
    "precision": "int8",
    "lease_seconds": 120,
    "review_size": 10,
    "review_seconds": A_CENTURY,
    "feedback_wait_seconds": A_CENTURY,
}


def photos(*colours, numbers=range(16)):
    return {f"{each}/{n}.png": shades(each, [n])[0] for each in colours for n in numbers}


def learn(client, files, **options):
    batch = client.upload(files, **options)
    assert client.wait(batch.job).state == "succeeded"
    return batch


def settle(client):
    eventually(lambda: not getattr(client.status(), "pending", None), seconds=900)


def fill(client):
    """Red, green and navy are live, yellow was rolled back, and purple waits in a pause."""
    learn(client, photos("red", "green", "blue"))
    client.rename_class("blue", "navy")
    learn(client, photos("red", "green", "blue", numbers=range(20, 32)), split="test")
    learn(client, photos("yellow"))
    client.rollback()
    client.withdraw(learn(client, photos("red", numbers=[40, 41]), split="test").id)
    client.delete_image(client.images("red", exemplars=True)[0].id)
    client.feedback(shades("red", [50])[0], "red")
    if hasattr(client, "review"):  # what came after 939b562
        client.set_metadata("navy", {"price": 2.5, "name": "紺"})
        client.delete_image(client.images("green")[0].id, erase=True)
        client.set_threshold(0.9)
        settle(client)
        client.classify(*map(noise, range(4)))
        eventually(client.review)
        eventually(lambda: "int8" in client.status().precision)
    settle(client)
    client.pause()
    assert client.wait(client.upload(photos("purple")).job).state == "ready"


def listings(client):
    found = {
        name: getattr(client, name)()
        for name in ("classes", "batches", "jobs", "models", "log", "review")
        if hasattr(client, name)
    }
    found["images"] = [image for each in client.classes() for image in client.images(each.id)]
    if hasattr(client, "threshold"):
        found["threshold"] = [client.threshold()]
    return {name: [each.model_dump(mode="json") for each in items] for name, items in found.items()}


def pack(folder, archive):
    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(archive, "w:xz") as packed:
        for name in ("data", "backup", "listings.json"):
            packed.add(folder / name, name, filter=anonymous)


def main(archive):
    folder = Path(tempfile.mkdtemp())
    data, recipe = folder / "data", folder / "tiny.toml"
    recipe.write_text(RECIPE)
    with Up(data, "--recipe", recipe, **SETTINGS) as up, Client(up.url) as client:
        fill(client)
        (folder / "listings.json").write_text(json.dumps(listings(client)))
        assert everclass("backup", folder / "backup", "--data", data).returncode == 0
    shutil.rmtree(data / "logs")  # these two name paths of the machine
    (data / "redis/address").unlink()
    pack(folder, archive)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main(sys.argv[1])
