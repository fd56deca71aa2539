"""ONNX Runtime's CUDA provider, played by CPU sessions that obey its rules for CUDA graphs.

A replay reads and writes the buffers of its capture, and only on the thread that captured it. It
says nothing of kernels, rounding, memory or speed.
"""

import threading
import time
from types import SimpleNamespace

from everclass_core.inference import engine, gpu


class _Binding:
    def bind_ortvalue_input(self, name, value):
        self.input = name, value

    def bind_ortvalue_output(self, name, value):
        self.output = value


class _Session:
    def __init__(self, real, provider, threads, capture, card):
        self._real, self._threads, self._capture, self._card = real, threads, capture, card
        self._captured = {}
        self.get_inputs, self.get_outputs = real.get_inputs, real.get_outputs
        self.get_providers = lambda: [provider]

    def run(self, names, feed, options=None):
        self._card.runs.append((self._threads, *map(len, feed.values())))
        return self._real.run(names, feed)

    def io_binding(self):
        return _Binding()

    def run_with_iobinding(self, bound, options):
        card, graph_id = self._card, options.get_run_config_entry("gpu_graph_id")
        card.threads.add(threading.current_thread())
        replays = self._capture and graph_id != "-1"
        if replays:
            if card.fault == "capture":
                raise RuntimeError("operation not permitted when stream is capturing")
            bound = self._captured.setdefault(graph_id, bound)
            card.replays += 1
        if self._capture and replays == (card.fault == "slow"):
            time.sleep(0.01)
        if not (replays and card.fault == "stale"):
            name, value = bound.input
            bound.output.update_inplace(self.run(None, {name: value.numpy()})[0])


def pretend_driver(monkeypatch, *, libraries=True, fault=None):
    """Returns a card whose `runs` get the threads and the batch size of each run.

    `fault` is "open" or "capture" for a CUDA graph that fails then, or "stale" or "slow".
    """
    card = SimpleNamespace(runs=[], replays=0, threads=set(), fault=fault)
    real = engine._session

    def session(onnx, cuda, threads, capture=False):
        if capture and fault == "open":
            raise RuntimeError("This session cannot use the graph capture feature")
        provider = engine.CUDA if cuda and libraries else engine.CPU
        return _Session(real(onnx, False, threads), provider, threads, capture, card)

    monkeypatch.setattr(engine, "_session", session)
    monkeypatch.setattr(engine, "gpu_present", lambda: True)
    monkeypatch.setattr(gpu, "_DEVICE", "cpu")
    monkeypatch.setattr(gpu, "_failed_captures", [])
    return card
