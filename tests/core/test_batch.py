"""`pickorder rank` on many frames."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from drawn_scenes import INTRINSICS, STACK, draw
from PIL import Image

import pickorder
from pickorder.cli import main

NAMES = "0001", "0002.b", "bäcker 3"
SCENES = {name: draw(STACK[:count]) for count, name in enumerate(NAMES, 1)}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    root = tmp_path_factory.mktemp("saved")
    (root / "masks").mkdir()
    for name, (rgb, depth, labels, _) in SCENES.items():
        pickorder.write_frame(root / "frames" / name, pickorder.RGBD(rgb, depth, INTRINSICS, 0.001))
        Image.fromarray(labels.astype(np.uint8)).save(root / "masks" / f"{name}.png")
    return root


@pytest.fixture(autouse=True)
def here(saved, tmp_path, monkeypatch):
    shutil.copytree(saved, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def run(line):
    """The exit status, the lines of JSON, and all else that was printed."""
    result = CliRunner().invoke(main, ["rank", *line.split()], catch_exceptions=False)
    lines = result.output.splitlines()
    rows = [json.loads(one) for one in lines if one.startswith("{")]
    return result.exit_code, rows, [one for one in lines if not one.startswith("{")]


def test_each_frame_gets_the_answer_and_the_files_that_it_gets_alone():
    shutil.copytree("frames/0001", "frames/.0001.old-1234")
    Path("frames/notes.txt").write_text("mine")
    status, rows, rest = run("frames --json --labels out/labels --picture out/pictures")
    assert (status, rest, tuple(row.pop("frame") for row in rows)) == (0, [], NAMES)
    assert run("frames/0002.b --json --labels alone.png") == (0, [rows[1]], [])
    assert Path("alone.png").read_bytes() == Path("out/labels/0002.b.png").read_bytes()
    assert sorted(os.listdir("out/pictures")) == [f"{name}.png" for name in NAMES]


@pytest.mark.parametrize("damage", ["cut", "missing", "blind", "camera"])
def test_a_bad_frame_does_not_lose_the_others(damage):
    path = Path("frames/0002.b/depth.png")
    {
        "cut": lambda: path.write_bytes(path.read_bytes()[:999]),
        "missing": path.unlink,
        "blind": lambda: Image.fromarray(np.zeros((480, 640), np.uint16)).save(path),
        "camera": lambda: path.with_name("camera.json").write_text("{"),
    }[damage]()
    status, rows, rest = run("frames --json --masks masks")
    assert status == 1 and [len(row.get("instances", ())) for row in rows] == [1, 0, 3]
    assert rest == [f"Error: 0002.b: {rows[1]['error']}", "Error: 1 of 3 frames failed"]


def test_a_plugin_that_crashes_on_one_frame_does_not_lose_the_others(monkeypatch):
    masks = iter([SCENES["0001"][2], None, SCENES["bäcker 3"][2]])
    monkeypatch.setattr(pickorder, "load_segmenter", lambda name: lambda rgbd: next(masks) + 0)
    status, rows, _ = run("frames --json --masks mine")
    assert status == 1 and [row.get("error", "")[:9] for row in rows] == ["", "TypeError", ""]


def test_folders_of_colour_and_depth_are_paired_by_name():
    for kind in "rgb", "depth":
        Path(kind).mkdir()
        for name in NAMES:
            shutil.copy(f"frames/{name}/{kind}.png", f"{kind}/{name}.png")
    Path("depth/0001.png").unlink()
    Path("depth/._0002.b.png").write_text("macOS")
    status, rows, _ = run("rgb depth --json --masks masks --camera frames/0001/camera.json --planner suction")
    assert status == 1 and "depth must hold one file named 0001" in rows[0]["error"]
    assert [(len(row["instances"]), row["plan"]["target"]) for row in rows[1:]] == [(2, 0), (3, 0)]


def test_tables_are_headed_by_their_frames():
    assert tuple(line[:-1] for line in run("frames --masks masks")[2] if line.endswith(":")) == NAMES


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("masks", "holds no frame"),
        ("frames --picture order.png", "names a folder"),
        ("frames --masks masks/0001.png", "names a folder"),
        ("frames --masks masks --labels masks", "is an input"),
        ("frames --labels frames/0001", "is an input"),
        ("frames --labels out --picture out", "another output"),
        ("frames --camera gone.json", "gone.json"),
        ("frames --model gone", "No model"),
        ("frames --order nearest", "visibility"),
        ("frames --planner sucton", "suction"),
        ("frames --planner suction --gripper claw", "robotiq_2f85"),
        ("frames --planner suction --filter cone", "approach_cone"),
        ("frames --labels masks/0001.png/out", "Cannot write"),
    ],
)
def test_what_is_wrong_for_every_frame_is_said_once(line, message):
    before = sorted(Path().rglob("*"))
    status, rows, (said,) = run(f"{line} --json")
    assert status in (1, 2) and not rows and message in said
    assert sorted(Path().rglob("*")) == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs a pseudo-terminal")
def test_the_bar_goes_to_the_terminal_and_only_json_to_the_pipe():
    screen, terminal = os.openpty()
    command = [sys.executable, "-c", "from pickorder.cli import main; main()", "rank", "frames", "--json"]
    piped = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, check=True, timeout=120).stdout
    shown = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert tuple(json.loads(line)["frame"] for line in piped.splitlines()) == NAMES
    assert b"1/3" in shown and b"3/3" in shown
