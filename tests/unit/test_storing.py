import threading

import pytest

from everclass_core.blobs.files import Blobs
from everclass_core.errors import Unavailable
from everclass_core.process.budget import Budget
from everclass_serving.uploads.storing import WRITERS, Writer


def test_blobs_are_written_side_by_side(tmp_path):
    together = threading.Barrier(WRITERS, timeout=60)
    blobs = Blobs(str(tmp_path), "test")
    put = blobs.put
    blobs.put = lambda data: (together.wait(), put(data))[1]
    with Writer(blobs, Budget(100)) as writer:
        digests = [writer.put(1, bytes([n]).__bytes__) for n in range(3 * WRITERS)]
    assert blobs.digests() == set(digests)


def test_an_image_is_read_only_once_there_is_room_for_it(tmp_path):
    blobs, stored_before = Blobs(str(tmp_path), "test"), []

    def read():
        stored_before.append(len(blobs.digests()))
        return bytes([len(stored_before)]) * 60

    with Writer(blobs, Budget(100)) as writer:
        for _ in range(5):
            writer.put(60, read)
    assert stored_before == [0, 1, 2, 3, 4]


def test_a_failed_last_write_fails_the_upload_and_frees_its_memory(tmp_path):
    (tmp_path / "test").write_text("a file where the folder should be")
    memory = Budget(1)
    with pytest.raises(Unavailable), Writer(Blobs(str(tmp_path), "test"), memory) as writer:
        writer.put(1, lambda: b"a")
    assert memory._free == 1
