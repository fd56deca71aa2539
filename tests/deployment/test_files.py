import json
import subprocess
import sys

import pytest

from monitoring.dashboards import FOLDER, dashboards
from tests.support.compose import ROOT

pytestmark = pytest.mark.deployment


@pytest.mark.parametrize("command", ["check rules alerts.yml", "test rules alerts.test.yml"])
def test_promtool_accepts_the_alerts(command):
    result = subprocess.run(["promtool", *command.split()], cwd=ROOT / "monitoring/prometheus")
    assert result.returncode == 0


def test_the_dashboards_on_disk_are_those_that_the_script_defines():
    assert {path.stem: json.loads(path.read_text()) for path in FOLDER.iterdir()} == dashboards()


def test_serving_s_versions_are_the_tested_ones():
    assert (
        subprocess.run([sys.executable, ROOT / "scripts/pin-requirements", "--check"]).returncode
        == 0
    )
