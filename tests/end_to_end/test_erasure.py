"""An erasure under `up`, judged by searching every file."""

from everclass import Client
from everclass_core.blobs.files import digest_of
from tests.support.pictures import shades
from tests.support.processes import Up, eventually, everclass
from tests.support.tiny import tiny_data
from tests.support.traces import derived_files, files_with

NAME = b"Kari_Nordmann"


def test_no_file_of_the_data_folder_or_of_a_backup_holds_an_erased_image(tmp_path):
    data, (photo,) = tiny_data(tmp_path), shades("red", [999])
    digest, name = digest_of(photo), f"{NAME.decode()}.png"
    with Up(data) as up, Client(up.url) as client:
        assert client.wait(client.upload({f"red/{name}": photo}).job).state == "succeeded"
        assert client.upload({f"green/{name}": photo, "red/again.png": photo}).skipped
        client.relabel_image(digest, "green")
        everclass("backup", tmp_path / "same", "--data", data)
        holders = {path.parts[:2] for path in files_with(tmp_path, photo, NAME)}
        assert holders == {("data", "blobs"), ("data", "redis"), ("same", "backup")}

        live = client.model().version
        assert everclass("images", "delete", digest, "--erase", "--url", up.url).returncode == 0
        for place in ("same", "new"):
            assert everclass("backup", tmp_path / place, "--data", data).returncode == 0
        assert files_with(tmp_path, photo, NAME) == []
        eventually(lambda: client.status().pending is None)
        assert client.model().version > live
    assert derived_files(tmp_path, digest) == files_with(tmp_path, photo, NAME) == []
