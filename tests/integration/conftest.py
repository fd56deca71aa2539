import pytest

from tests.support.lanes import Lanes
from tests.support.service import client_of_own_service, own_settings


@pytest.fixture(scope="session")
def _red_and_green(redis_server, tmp_path_factory):
    lanes = Lanes(own_settings(redis_server, tmp_path_factory.mktemp("lanes")))
    lanes.learn(red=20, green=20)
    return lanes


@pytest.fixture
def lanes(settings, _red_and_green):
    """Red and green are learned: version 1 is quick, and version 2 is full and live."""
    return Lanes(settings, like=_red_and_green)


@pytest.fixture
def client(lanes, settings):
    with client_of_own_service(settings) as client:
        yield client


@pytest.fixture
def exports(monkeypatch):
    """The output's name for each graph that this process exports."""
    from everclass_training.worker.child import export  # few runs need torch

    names, original = [], export._export

    def noting(module, examples, input_name, output_name, *more):
        names.append(output_name)
        return original(module, examples, input_name, output_name, *more)

    monkeypatch.setattr(export, "_export", noting)
    return names
