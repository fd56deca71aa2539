import shutil

import pytest

from everclass import Client
from tests.support.pictures import training_digits
from tests.support.processes import Up


@pytest.fixture(scope="session")
def _learned_once(tmp_path_factory):
    data = tmp_path_factory.mktemp("learned")
    with Up(data, "--recipe", "small") as up, Client(up.url) as client:
        job = client.wait(client.upload(training_digits("zero", "one", "two")).job)
    assert job.state == "succeeded", job.error
    return data


@pytest.fixture
def data(_learned_once, tmp_path):
    """A data folder whose version 2 has learned three digits with `small`."""
    return shutil.copytree(_learned_once, tmp_path / "data")
