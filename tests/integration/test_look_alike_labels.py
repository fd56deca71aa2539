"""Labels that differ only in what is unseen, in a catalog."""

from everclass_core.index.catalog.catalog import Catalog
from tests.support.state import upload

PLAIN, UNBROKEN = "red apple", "red\u00a0apple"


def test_a_label_that_looks_like_a_class_joins_it(index):
    upload(index, {PLAIN: 2})
    assert upload(index, {UNBROKEN: 1, "red ap\u200bple": 1}).classes == {PLAIN: 2}
    assert [each.label for each in index.classes.all()] == [PLAIN]


def test_stored_classes_that_look_alike_keep_their_images(index):
    upload(index, {PLAIN: 1, "other": 1})
    index.transact(lambda tx: tx.classes.put({2: tx.classes[2].but(label=UNBROKEN)}))
    assert upload(index, {PLAIN: 1, UNBROKEN: 2}, salt="more").classes == {PLAIN: 1, UNBROKEN: 2}
    assert [Catalog(index).known_class(label).id for label in (PLAIN, UNBROKEN)] == [1, 2]
