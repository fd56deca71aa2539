import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from everclass_core.blobs.files import Blobs
from everclass_core.cache import arrays
from everclass_core.cache.arrays import ArrayCache, trim
from everclass_core.errors import Unavailable
from everclass_core.process.leftovers import scratch_folder
from everclass_training.learning.phases.checkpoint import Checkpoint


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


def spoil_the_end(path):
    content = bytearray(path.read_bytes())
    content[-9] ^= 0xFF
    path.write_bytes(content)


def test_garbage_inside_an_array_or_another_decoding_has_it_computed_again(
    cache, computed, tmp_path, monkeypatch
):
    cache.read(["aa"])
    spoil_the_end(next(tmp_path.rglob("aa.npy")))
    assert (cache.read(["aa"]) == 2).all()
    cache.read(["aa"])
    assert computed == ["aa"] * 2
    monkeypatch.setattr(arrays, "DECODING", arrays.DECODING + 1)
    cache.read(["aa"])
    assert computed == ["aa"] * 3


def test_an_array_without_a_checksum_is_not_used(cache, tmp_path):
    (tmp_path / "aa").mkdir()
    np.save(tmp_path / "aa" / "aa.npy", np.zeros(100))
    assert (cache.read(["aa"]) == 2).all()


def test_a_checkpoint_with_garbage_inside_is_not_resumed(tmp_path):
    network = torch.nn.Linear(8, 8)
    optimizer = torch.optim.AdamW(network.parameters())
    checkpoint = Checkpoint(tmp_path / "phase", min_interval=0)
    checkpoint.save(3, network, optimizer)
    assert checkpoint.restore(network, optimizer) == 3
    spoil_the_end(tmp_path / "phase")
    assert checkpoint.restore(network, optimizer) == 0


def test_a_killed_processs_folder_goes_and_a_living_ones_stays(tmp_path):
    killed = (
        "import os, sys; from everclass_core.process.leftovers import scratch_folder\n"
        "with scratch_folder('work-', sys.argv[1]): os.kill(os.getpid(), 9)"
    )
    (tmp_path / "work-of-a-user").mkdir()
    with scratch_folder("work-", tmp_path) as living:
        subprocess.run([sys.executable, "-c", killed, tmp_path])
        assert len(list(tmp_path.iterdir())) == 3
        with scratch_folder("work-", tmp_path) as new:
            assert {*tmp_path.iterdir()} == {Path(living), Path(new), tmp_path / "work-of-a-user"}


def test_a_write_that_a_kill_cut_short_goes_once_it_is_old(tmp_path):
    digest = Blobs(str(tmp_path), "test").put(b"content")
    (path,) = tmp_path.rglob(digest)
    old, new = (path.with_name(f"{digest}#{number}") for number in (1, 2))
    old.touch()
    new.touch()
    os.utime(old, (0, 0))
    os.utime(path, (0, 0))
    Blobs(tmp_path.as_uri(), "test").remove_unfinished_writes()
    assert {*path.parent.iterdir()} == {path, new}


def test_trimming_keeps_what_was_used_last(cache, tmp_path):
    cache.read(["aa", "bb"])
    for path in tmp_path.rglob("*.npy"):
        os.utime(path, (0, 0))
    cache.read(["aa"])
    trim(tmp_path, max_bytes=1000)
    assert [path.stem for path in tmp_path.rglob("*.npy")] == ["aa"]
