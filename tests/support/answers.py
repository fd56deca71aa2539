"""Comparing answers. An image's last digits depend on the others that it is batched with."""

import json

import pytest


def same_answers(one, other):
    nearly = json.loads(
        other.model_dump_json(), parse_float=lambda text: pytest.approx(float(text), abs=1e-5)
    )
    return one.model_dump(mode="json") == nearly
