"""Downloads and benchmarks take every image that the service takes."""

import io
import tarfile

import numpy as np
import tifffile

from everclass_core.blobs.files import Blobs
from everclass_core.imaging.decoding import FORMATS
from everclass_serving.export.class_archive import ArchivedImage, archive
from everclass_training.benchmark.datasets import open_dataset
from tests.support.pictures import noise, write_files


def test_a_download_names_a_float_tiff_that_came_without_a_name(tmp_path):
    tiff, blobs = io.BytesIO(), Blobs(str(tmp_path), "test")
    tifffile.imwrite(tiff, np.ones((4, 4, 3), "f4"), photometric="rgb")
    image = ArchivedImage("train", "pear", "scan", blobs.put(tiff.getvalue()))
    with tarfile.open(fileobj=io.BytesIO(b"".join(archive([image], blobs)))) as download:
        assert download.getnames() == ["train/pear/scan.tiff"]


def test_a_benchmark_takes_every_format(tmp_path):
    files = {f"train/pear/1{x}": noise(0, format) for format in FORMATS for x in FORMATS[format]}
    write_files(tmp_path, files | {"test/pear/1.png": noise(1)})
    dataset = open_dataset(tmp_path, None, None, None)
    assert len(dataset.read_pixels(8, dataset.train["pear"])) == len(files)
