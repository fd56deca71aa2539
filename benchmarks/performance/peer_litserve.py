"""LitServe on ONNX graphs from Everclass."""

import os
import sys
from pathlib import Path
from typing import Annotated

import litserve
from fastapi import Body

from benchmarks.performance.bare import BareGraphs, Ends
from everclass_core.cache.arrays import Array


class Peer(litserve.LitAPI):
    def setup(self, device: str) -> None:
        folder = Path(os.environ["PEER_MODEL"])
        self._ends = Ends(folder)
        self._graphs = BareGraphs(
            folder, int(os.environ["PEER_THREADS"]), os.environ["EVERCLASS_DEVICE"]
        )
        self._reduced = os.environ["PEER_SAME"] == "True"

    def decode_request(self, request: Annotated[bytes, Body()]) -> Array:
        return self._ends.pixels(self._ends.open(request, reduced=self._reduced))

    def predict(self, pixels: Array) -> Array:
        return self._graphs(pixels[None])[0] if pixels.ndim == 3 else self._graphs(pixels)

    def encode_response(self, embedding: Array) -> dict:
        return self._ends.answers(embedding[None])[0]


if __name__ == "__main__":
    batch = int(os.environ["PEER_BATCH"])
    server = litserve.LitServer(
        Peer(api_path="/classify", max_batch_size=batch, batch_timeout=0.002 if batch > 1 else 0),
        accelerator="cpu",  # the graphs choose their own device
        workers_per_device=int(os.environ["PEER_PROCESSES"]),
        timeout=False,
        fast_queue=os.environ["PEER_FAST_QUEUE"] == "True",
    )
    server.run(
        host="127.0.0.1",
        port=int(sys.argv[1]),
        num_api_servers=int(os.environ["PEER_API_SERVERS"]),
        log_level="warning",
        generate_client_file=False,
    )
