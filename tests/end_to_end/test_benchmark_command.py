import json

from PIL import Image

from tests.support.pictures import training_digits, unseen_digits, write_files
from tests.support.processes import everclass


def test_default_on_class_folders(tmp_path):
    """Also the one test of the real DINOv2 weights."""
    labels = ("zero", "one", "four")
    write_files(tmp_path / "data/train", training_digits(*labels))
    write_files(tmp_path / "data/test", unseen_digits(*labels))
    (tmp_path / "recipe.toml").write_text("[backbone]\nimage_size = 112")
    (tmp_path / "order.txt").write_text("\n".join(labels))
    result = everclass(
        *("benchmark", tmp_path / "data", "--recipe", tmp_path / "recipe.toml", "--json"),
        *("--base", 2, "--increment", 1, "--order", tmp_path / "order.txt", "--epochs", 1),
        *("--out", tmp_path / "out"),
    )
    report = json.loads(result.stdout)
    assert report == json.loads((tmp_path / "out/results.json").read_text())
    assert [(step["classes"], step["images"]) for step in report["steps"]] == [(2, 30), (3, 45)]
    assert report["last"] > 70
    assert report["class_order"] == list(labels)
    assert report["recipe"]["schedule"]["first_epochs"] == 1
    for plot in ("accuracy.png", "confusion.png"):
        assert Image.open(tmp_path / "out" / plot).width > 500
