import httpx
import pytest

from everclass import EverclassError
from everclass_core.blobs.store import Store
from everclass_core.maintenance.backup import back_up
from everclass_core.maintenance.restore import restore
from tests.support.pictures import swatch
from tests.support.processes import eventually, everclass
from tests.support.service import client_of_own_service

TABLE = 'label,sku,note\nred,007,"süß, reif"\nGREEN,8,\n'
WANTED = [{"sku": "007", "note": "süß, reif"}, {"sku": "8"}]


def served(client, colour="red"):
    return client.classify(swatch(colour)).predictions[0].metadata


def test_metadata_is_live_at_once_and_survives_edits_and_backups(client, lanes, settings, tmp_path):
    lanes.learn(blue=8)
    with client_of_own_service(settings) as replica:
        client.set_metadata("red", {"sku": "A1", "price": 1.5})
        assert served(client) == eventually(lambda: served(replica)) == {"sku": "A1", "price": 1.5}
    assert (client.model().version, client.status().pending) == (4, None)
    everclass("classes", "metadata", "red", "price=", "aisle=a=b", "--url", client.url)
    client.rename_class("red", "crimson")
    client.set_metadata("blue", {"sku": "B2", "colour": "blue"})
    merged = client.merge_class("blue", "crimson").metadata
    assert served(client) == merged == {"sku": "A1", "aisle": "a=b", "colour": "blue"}

    back_up(lanes.blobs, str(tmp_path / "backup"), lambda *_: None)
    other = settings.model_copy(update={"namespace": f"{settings.namespace}-restored"})
    restore(Store(other), str(tmp_path / "backup"), lambda *_: None)
    with client_of_own_service(other) as restored:
        assert served(restored) == merged


@pytest.mark.parametrize(
    "data",
    [
        TABLE.encode(),
        TABLE.replace("\n", "\r\n").encode("utf-8-sig"),
        TABLE.replace("\n", "\r").encode("cp1252"),
        "Label\tsku\tnote\nred\t007\tsüß, reif\ngreen\t8\t\n".encode("utf-16"),
        "sep=;\nsku;class;note;\n007; red ;süß, reif;\n;;;\n8;green\n".encode(),
    ],
)
def test_a_table_as_spreadsheets_save_it(client, tmp_path, data):
    (tmp_path / "prices.csv").write_bytes(data)
    assert client.import_metadata(tmp_path / "prices.csv").keys == ["sku", "note"]
    assert [each.metadata for each in client.classes()] == WANTED


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("label,sku\nred,1\npink,2", "No class is called 'pink'"),
        ("label,price\nred,1,50", "line 2 has a cell under no heading"),
        ("label,sku\nred,1\nRed,2", "other values than an earlier line"),
        ("label,sku,sku\nred,1,2", "same heading"),
        ("red,1\ngreen,2", "needs a header"),
        ("label,sku\nred,1\ngreen," + "x" * 5000, "over 4096 bytes"),
    ],
)
def test_a_bad_table_changes_nothing(client, table, cause):
    assert (
        cause in httpx.post(f"{client.url}/v1/metadata", content=table).json()["error"]["message"]
    )
    assert [each.metadata for each in client.classes()] == [{}, {}]


def test_a_refused_rename_sets_no_metadata(client):
    reply = httpx.patch(f"{client.url}/v1/classes/1", json={"label": "green", "metadata": {"a": 1}})
    assert (reply.status_code, served(client)) == (409, {})
    with pytest.raises(EverclassError, match="4096"):
        client.set_metadata("red", {"text": "x" * 5000})
