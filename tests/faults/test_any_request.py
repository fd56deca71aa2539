import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.lanes import Lanes
from tests.support.processes import serving

pytestmark = [pytest.mark.faults, pytest.mark.timeout(600)]

# It may make an empty classifier, and then ask for that by name.
_NO_MODEL_IS_NO_FAULT = """
[[operations]]
include-path-regex = "^/v2/models/"
checks.not_a_server_error.expected-statuses = ["2xx", "4xx", 503]
"""


def test_no_request_gets_a_500_or_an_answer_outside_the_schema(settings, tmp_path):
    lanes = Lanes(settings)
    for classes in ({"red": 20, "green": 20}, {"blue": 10}, {"yellow": 10, "purple": 10}):
        lanes.learn(**classes)
    (tmp_path / "schemathesis.toml").write_text(_NO_MODEL_IS_NO_FAULT)
    with serving(settings) as url:
        result = subprocess.run(
            [
                *(Path(sys.executable).with_name("schemathesis"), "run", f"{url}/openapi.json"),
                *("--checks", "not_a_server_error,response_schema_conformance"),
                *("--phases", "coverage,fuzzing", "--max-examples", "25", "--seed", "1"),
            ],
            cwd=tmp_path,
        )
    assert result.returncode == 0
    assert len(lanes.index.log) > 9, "it reached no route that changes anything"
