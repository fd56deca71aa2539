import os

import numpy as np
import pytest

from everclass_core.arrays import ArrayCache, trim
from everclass_core.blobs import Blobs
from everclass_core.errors import Unavailable


def test_a_damaged_blob_is_refused_and_mended_by_the_next_put(tmp_path):
    blobs = Blobs(str(tmp_path / "with space"), "test")
    digest = blobs.put(b"content")
    (path,) = tmp_path.rglob(digest)
    path.write_bytes(b"rotten!")
    with pytest.raises(Unavailable, match="damaged"):
        blobs.get(digest)
    blobs.put(b"content")
    assert blobs.get(digest) == b"content"


@pytest.fixture
def computed():
    return []


@pytest.fixture
def cache(tmp_path, computed):
    def compute(keys):
        computed.extend(keys)
        return np.array([[len(key)] * 100 for key in keys])

    return ArrayCache(tmp_path, compute)


def test_an_array_is_computed_once_unless_its_file_is_damaged(cache, computed, tmp_path):
    cache.read(["aa", "bbb"])
    next(tmp_path.rglob("aa.npy")).write_bytes(b"")
    assert cache.read(["bbb", "c", "aa"])[:, 0].tolist() == [3, 1, 2]
    assert computed == ["aa", "bbb", "c", "aa"]


def test_trimming_keeps_what_was_used_last(cache, tmp_path):
    cache.read(["aa", "bb"])
    for path in tmp_path.rglob("*.npy"):
        os.utime(path, (0, 0))
    cache.read(["aa"])
    trim(tmp_path, max_bytes=1000)
    assert [path.stem for path in tmp_path.rglob("*.npy")] == ["aa"]
