from concurrent.futures import ThreadPoolExecutor

import pytest

from everclass_core.errors import Invalid
from everclass_core.index.actions import control
from everclass_core.index.actions.uploads import add_batch
from everclass_core.index.catalog.arrivals import Upload
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.splits import for_scores, held_out_images, training_images
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.tables import CachedTable, Table
from tests.support.state import upload


@pytest.mark.parametrize(("images", "held_out"), [(1, 0), (5, 0), (6, 1), (20, 3), (500, 30)])
def test_a_share_of_each_class_is_held_out_and_never_trained_on(index, images, held_out):
    batch = upload(index, {"red": images})
    scored, trained = (
        held_out_images(Catalog(index), [1], [1]),
        training_images(Catalog(index), [1], []),
    )
    assert (batch.held_out, len(scored), len(trained)) == (held_out, held_out, images - held_out)
    assert not scored.keys() & trained.keys()


def test_test_images_take_the_place_of_the_held_out_share(index):
    upload(index, {"red": 20, "green": 20})
    upload(index, {"red": 7}, split="test")
    assert upload(index, {"red": 20}, salt="more").held_out == 0
    scored = sorted(
        (each.class_id, each.source)
        for each in for_scores(held_out_images(Catalog(index), [1], [1, 2])).values()
    )
    assert scored == [(1, "test")] * 7 + [(2, "upload")] * 3


def test_one_batch_may_bring_training_and_test_images(index):
    uploads = [Upload(f"{n}", "red", f"{n}", is_test=n < 6) for n in range(24)]
    assert add_batch(index, uploads, [], "train", "test").training_by_class == {1: 18}
    assert upload(index, {"red": 20}).held_out == 0
    assert held_out_images(Catalog(index), [1], [1]).keys() == set("012345")


def test_spellings_of_a_label_are_one_class(index):
    add_batch(index, [Upload("1", "Straße", "a")], [], "train", "test")
    batch = add_batch(index, [Upload("2", "STRASSE", "b")], [], "train", "test")
    assert (batch.classes, len(index.classes)) == ({"Straße": 1}, 1)


def test_an_image_sent_again_is_a_duplicate_or_a_conflict(index):
    add_batch(index, [Upload("1", "red", "a"), Upload("2", "red", "b")], [], "train", "test")
    again = [Upload("1", "red", "a"), Upload("2", "green", "b"), *[Upload("3", "red", "c")] * 2]
    batch = add_batch(index, again, [], "train", "test")
    assert (batch.accepted, batch.duplicates, len(index.classes)) == (1, 2, 1)
    assert [(each.name, "'red'" in each.reason) for each in batch.skipped] == [("2", True)]


def test_a_batch_of_conflicts_alone_changes_nothing(index):
    add_batch(index, [Upload("1", "red", "a")], [], "train", "test")
    with pytest.raises(Invalid, match="conflict"):
        add_batch(index, [Upload("1", "green", "a")], [], "train", "test")
    assert (len(index.batches), len(index.jobs), len(index.classes)) == (1, 1, 1)


def test_images_set_aside_can_come_again_and_are_still_learned_once(index):
    upload(index, {"red": 20})
    control.cancel(index, 1, "test")
    assert upload(index, {"red": 20}).accepted == 20
    control.retry(index, 1, "test")
    assert len(training_images(Catalog(index), [1, 2], [])) == 17
    assert training_images(Catalog(index), [1], absorbed=[2]) == {}


def test_uploads_at_once_share_a_class_and_count_each_image_once(settings, index):
    with ThreadPoolExecutor(8) as threads:
        batches = list(threads.map(lambda _: upload(Index(settings), {"red": 50}), range(8)))
    assert sorted(batch.id for batch in batches) == list(range(1, 9))
    assert (sum(batch.accepted for batch in batches), len(index.classes)) == (50, 1)


@pytest.mark.parametrize(
    ("table", "method", "reads_before"),
    [(Table, "many", 0), (CachedTable, "all", 0), (CachedTable, "all", 1)],
)
def test_an_upload_that_another_overtakes_between_its_reads(
    settings, index, monkeypatch, table, method, reads_before
):
    rivals = [lambda: upload(Index(settings), {"red": 50}), *[lambda: None] * reads_before]
    read = getattr(table, method)

    def overtaken(*arguments):
        if rivals:
            rivals.pop()()
        return read(*arguments)

    monkeypatch.setattr(table, method, overtaken)
    batch = upload(index, {"red": 50})
    assert (batch.id, batch.accepted, batch.duplicates) == (2, 0, 50)


def test_test_images_spare_as_many_training_images_and_no_more(index):
    upload(index, {"red": 4}, split="test")
    assert [upload(index, {"red": 20}, salt=salt).held_out for salt in "abc"] == [0, 2, 3]
