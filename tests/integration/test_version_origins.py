"""Why a version exists that no job made."""

import pytest

from everclass_core.index.actions import edits, promotion
from everclass_core.records.jobs import JobWarning
from everclass_serving.views.version_rows import version_rows


@pytest.mark.parametrize("stored_earlier", [False, True])
def test_copies_and_refits_say_what_made_them(lanes, index, stored_earlier):
    lanes.learn(blue=20)
    edits.rename_class(index, lanes.id("red"), "crimson", "test")
    promotion.promote(index, 2, "test")
    exemplar = index.exemplars(index.bases[index.live_version().base])[lanes.id("green")][0]
    edits.relabel_image(index, exemplar, None, "test")
    assert lanes.quick().id == 7
    if stored_earlier:
        bare = {each.id: each.but(origin=None) for each in index.versions.all()}
        index.transact(lambda tx: tx.versions.put(bare))
    origins = [row.origin and dict(row.origin) for row in version_rows(index, range(1, 8))]
    assert origins == [
        *[None] * 4,
        {"cause": "rename: 'red' to 'crimson'", "is_copy": True, "copy_of": None},
        {"cause": "promote: Version 2, in place of 5", "is_copy": True, "copy_of": 2},
        {"cause": "fitted to the edited images", "is_copy": False, "copy_of": None},
    ]


def test_a_warning_may_have_a_code_that_this_release_does_not_know(client, index):
    later = {"code": "from_a_later_release", "message": "Something new."}
    job = index.jobs[1].but(warnings=[JobWarning.model_construct(**later)])
    index.transact(lambda tx: tx.jobs.put({1: job}))
    assert [each.code for each in client.job(1).warnings] == [later["code"]]
