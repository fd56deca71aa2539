"""Requests that wait together, on a real engine."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from everclass_core.inference.engine import Graph
from everclass_core.inference.loading import LoadedModel
from tests.support.pictures import COLOURS, shades
from tests.support.processes import eventually
from tests.support.service import client_of_own_service
from tests.support.state import IDENTITY, publish_next, upload
from tests.unit.test_engine import dynamic_int8

FILES = [*(file for colour in COLOURS for file in shades(colour, range(2))), b"no image"]


@pytest.mark.parametrize("top", [IDENTITY, dynamic_int8()], ids=["float32", "int8"])
def test_an_answer_does_not_depend_on_what_waits_beside_it(
    settings, index, blobs, monkeypatch, top
):
    upload(index, {"red": 5, "green": 5, "blue": 5})
    publish_next(index, blobs, top_onnx=blobs.put(top))
    monkeypatch.setattr(LoadedModel, "batch_size", 16)
    monkeypatch.setattr(LoadedModel, "parallel", False)  # as on a GPU
    with client_of_own_service(settings, cores=1) as client, httpx.Client(timeout=60) as http:

        def ask(file):
            return http.post(f"{client.url}/v1/classify", content=file).json()

        alone, sizes, feed = [ask(file) for file in FILES], [], Graph.feed
        queue, bad_one_answered = client.context.hub.queue, threading.Event()

        def once_all_have_come(trunk, top, pixels, wide=False):
            eventually(lambda: sizes or len(pixels) + len(queue._for_gpu) == len(FILES) - 1)
            assert bad_one_answered.wait(60)
            sizes.append(len(pixels))
            return feed(trunk, top, pixels, wide=wide)

        monkeypatch.setattr(Graph, "feed", once_all_have_come)
        with ThreadPoolExecutor(len(FILES)) as clients:
            good = clients.map(ask, FILES[:-1])
            eventually(lambda: queue._backlog == len(FILES) - 1)
            bad = ask(FILES[-1])
            bad_one_answered.set()
    assert [*good, bad] == alone
    assert max(sizes) > 1
