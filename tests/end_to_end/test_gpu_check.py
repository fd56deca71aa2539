"""`make gpu-check` itself, as far as a machine without a GPU can take it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.gpu_check import report
from tests.support.processes import environment

ROOT = Path(__file__).parents[2]


def gpu_check(*arguments, **variables):
    command = [sys.executable, "-m", "tests.gpu_check", *arguments]
    env = environment() | variables
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)


@pytest.mark.timeout(600)
def test_a_rehearsal_trains_serves_and_swaps_with_no_downloaded_weights(tmp_path):
    result = gpu_check("--rehearse", "small", HF_HOME=str(tmp_path))
    assert result.returncode == 0, result.stdout + result.stderr
    for part in ("training phase 1", "swapped in", "again", "operators of the top", "REHEARSED"):
        assert part in result.stdout
    assert "PASSED" not in result.stdout


def test_without_a_gpu_it_fails_and_says_so(monkeypatch, capsys):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert report.main([]) == 1
    assert "FAILED: CUDA was asked for, but torch finds no GPU" in capsys.readouterr().out


@pytest.mark.parametrize(
    "where", ["cuda:0", "CUDAExecutionProvider", "cpu", "CPUExecutionProvider"]
)
def test_one_part_on_the_cpu_fails_the_check(monkeypatch, capsys, where):
    def exercise(recipe, device, folder):
        folders.append(folder)
        return [("serving", "CUDAExecutionProvider"), ("a part", where), ("training", "cuda:0")]

    folders = []
    monkeypatch.setattr(report, "exercise", exercise)
    monkeypatch.setattr(report, "choose_device", lambda _: None)
    monkeypatch.setattr("torch.cuda.get_device_name", lambda: "a card")
    status, printed = report.main(["default"]), capsys.readouterr().out
    if "cpu" in where.lower():
        assert (status, "PASSED" in printed) == (1, False)
        assert f"FAILED: default: on {where}, not cuda: a part" in printed
        shutil.rmtree(folders[0])  # it was kept for its logs
    else:
        assert (status, "PASSED" in printed, folders[0].exists()) == (0, True, False)
