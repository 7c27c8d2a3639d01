"""The speed benchmark runs and reports what it should. Nothing here depends on how long anything takes."""

import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from layouts import pile, write_folders

import pickorder
from pickorder_lab.bench import parts, speed
from pickorder_lab.bench.timing import summary
from pickorder_lab.bench.totes import crowd, heap
from pickorder_lab.cli import main
from pickorder_lab.rules import RULES


def bench(*arguments):
    result = CliRunner().invoke(main, ["bench", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_every_kind_of_call_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "LARGE", (800, 600))
    monkeypatch.setattr(parts.Setting, "simulated", lambda *_: tmp_path / "piles")
    write_folders(tmp_path / "piles", [pile(k) for k in range(3)])
    setting, first = parts.Setting([heap()], "compact", [], tmp_path), {}
    for part in parts.PARTS.values():
        for case in part(setting).values():
            first.setdefault(case.source, case)
    training = first["torch_calls:training"]
    first[training.source] = training._replace(arguments=(*training.arguments[:-1], 1))
    calls = {source: next(case.start()) for source, case in first.items()}
    assert all(time_s > 0 for time_s, _ in calls.values())
    assert calls["core_calls:ranking_given"][1] == 100 and calls["torch_calls:mask_rcnn"][1] == 10
    assert calls["core_calls:checking"][1] and calls["core_calls:turning"][1]


def test_the_model_finds_about_100_objects_in_the_crowd():
    assert 85 <= len(pickorder.rank_instances(crowd().frame())) <= 130


def test_a_resized_scene_keeps_its_geometry():
    small, large = heap().rgbd, heap().resized((1920, 1440)).rgbd
    np.testing.assert_allclose(large.points_m[1::3, 1::3], small.points_m, atol=1e-5)


def test_the_plain_installs_processes_load_nothing_from_the_extras():
    code = "import sys, pickorder_lab.cli; from pickorder_lab.bench import core_calls, memory; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "cv2", "mujoco"} & {*loaded}


def test_the_command_times_in_other_processes(monkeypatch):
    cases = dict.fromkeys((parts.MASK_RCNN, parts.USUAL), parts.Case(3000, "core_calls:reading", (speed.DEMO_FRAME,)))
    monkeypatch.setitem(parts.PARTS, "ranking", lambda _: cases)
    result = json.loads(bench("speed", "--part", "ranking", "--part", "memory", "--scale", 0.001, "--json"))["parts"]
    slow, usual = result["ranking"].values()
    assert slow["calls"] == 3 and slow["over_640x480"] == pytest.approx(slow["median_ms"] / usual["median_ms"])
    assert list(result["memory"])[-1] == "frames 5 to 5" and all(
        row["most_mb"] > 0 for row in result["memory"].values()
    )


def test_a_p99_needs_enough_calls():
    calls = [(k / 1000, 7) for k in range(1001)]
    assert summary(calls) == pytest.approx({"calls": 1001, "count": 7, "median_ms": 500, "p99_ms": 990})
    assert "p99_ms" not in summary(calls[:50])


def test_accuracy_has_a_row_for_each_method(tmp_path):
    write_folders(tmp_path, [pile(), pile(5)])
    names = [line.split(" | ")[0][2:] for line in bench("accuracy", tmp_path).splitlines()[2:]]
    assert names == ["compact, 2 threads", "compact, 1 thread", "compact, true masks given", *RULES]
