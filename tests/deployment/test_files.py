import json
import subprocess
import sys

import pytest

from monitoring.dashboards import FOLDER, dashboards
from tests.support.compose import ROOT, compose_config

pytestmark = pytest.mark.deployment


@pytest.mark.parametrize("command", ["check rules alerts.yml", "test rules alerts.test.yml"])
def test_promtool_accepts_the_alerts(command):
    result = subprocess.run(["promtool", *command.split()], cwd=ROOT / "monitoring/prometheus")
    assert result.returncode == 0


def test_the_dashboards_on_disk_are_those_that_the_script_defines():
    assert {path.stem: json.loads(path.read_text()) for path in FOLDER.iterdir()} == dashboards()


def test_the_dashboards_fit_the_schema_of_composes_grafana(tmp_path):
    release = compose_config("docker-compose.yml")["grafana"]["image"].partition(":")[2]
    install = ["npm", "install", "--ignore-scripts", "--prefix", tmp_path]
    subprocess.run([*install, f"@grafana/schema@{release}", "typescript@5.9.3"], check=True)
    texts = {path.stem: path.read_text() for path in FOLDER.iterdir()}
    texts["bad_value"] = texts["learning"].replace('"stepAfter"', '"steps"')
    texts["bad_key"] = texts["learning"].replace('"displayMode": "basic"', '"mode": "basic"')
    types = (ROOT / "tests/deployment/grafana.ts").read_text()
    for name, text in texts.items():
        (tmp_path / f"{name}.ts").write_text(f"{types}export const dashboard: Saved = {text}")

    command = "node_modules/.bin/tsc --noEmit --strict --skipLibCheck --module preserve"
    command = [*command.split(), *(f"{name}.ts" for name in texts)]
    errors = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert {name for name in texts if f"{name}.ts(" in errors} == {"bad_value", "bad_key"}, errors


def test_serving_s_versions_are_the_tested_ones():
    assert (
        subprocess.run([sys.executable, ROOT / "scripts/pin-requirements", "--check"]).returncode
        == 0
    )
