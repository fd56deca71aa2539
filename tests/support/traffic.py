"""Clients that classify without pause."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx

_MAX_REQUESTS = 50_000


@contextmanager
def constant_traffic(url, image, clients=2, key=None, pause=0):
    """Gives the growing list of answers, and raises on leaving if any request failed."""
    answers, stop = [], threading.Event()

    def ask():
        # A new connection each time, so that every service process gets its share.
        headers = {"Connection": "close"} | ({"Authorization": f"Bearer {key}"} if key else {})
        with httpx.Client(base_url=url, timeout=60, headers=headers) as http:
            while not stop.wait(pause) and len(answers) < _MAX_REQUESTS:
                response = http.post("/v1/classify?top_k=100", content=image)
                answers.append(response.raise_for_status().json())

    with ThreadPoolExecutor(clients) as threads:
        running = [threads.submit(ask) for _ in range(clients)]
        try:
            yield answers
        finally:
            stop.set()
            for client in running:
                client.result()


def labels_by_version(answers):
    """Each version named, with every distinct set of labels that was answered under it."""
    found = {}
    for answer in answers:
        labels = frozenset(guess["label"] for guess in answer["predictions"][0]["top"])
        found.setdefault(answer["model_version"], set()).add(labels)
    return found
