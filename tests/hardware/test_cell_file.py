import re

import numpy as np
import pytest
from cells import EXAMPLE, ROBOTIQ, VACUUM, changed

from pickorder import InputError
from pickorder_hardware import connect, read_cell

TEXT = EXAMPLE.read_text()
DOWN = "[[1, 0, 0, 0.5], [0, -1, 0, 0], [0, 0, -1, 0.8], [0, 0, 0, 1]]"


def read(tmp_path, text):
    (tmp_path / "cell.toml").write_bytes(text.encode())
    return read_cell(tmp_path / "cell.toml")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("payload_kg", "paylod_kg", "robot.paylod_kg: unknown key; did you mean payload_kg"),
        ("# travel_speed_m_s", "travel_speed", "did you mean travel_speed_m_s"),
        ("[workspace]", "[workspce]", "did you mean workspace"),
        ("# press_m", "pres_m", "gripper.pres_m: unknown key"),
        ("# yaw_deg = 0", "fps = 30", "bin.fps: this key does not belong here"),
        ("[0.3, 0.4, 0.1]", "[300, 400, 100]", r"bin.size_m\[0\]: .* millimetres"),
        ("[0, 0, 0.2, 0, 0, 0]", "[0, 0, 200, 0, 0, 0]", r"robot.tcp\[2\]: .* millimetres"),
        ("cup_diameter_m = 0.02", "cup_diameter_m = 20", "gripper.cup_diameter_m: .* millimetres"),
        ("0.35, 3.14159, 0, 0]", "0.35, 180, 0, 0]", r"motion.look_pose\[3\]: .* rad"),
        ("0.35, 3.14159, 0, 0]", "0.35, 3.14159, 0]", r"motion.look_pose\[5\]: missing"),
        ("0.35, 3.14159, 0, 0]", "0.35, 0, 0, 0]", "motion: look_pose points the tool 180 degrees from straight down"),
        ("0.2, 3.14159, 0, 0]", "0.2, 0, 1.57, 0]", "motion: drop_pose points the tool 90 degrees"),
        ("0.2, 3.14159, 0, 0]", "0.2, 0, 3.14159, 0]", "drop_pose is half a turn from look_pose"),
        ("payload_kg = 0.6", "payload_kg = nan", "robot.payload_kg"),
        ("payload_kg = 0.6", "payload_kg = true", "robot.payload_kg"),
        ("payload_kg = 0.6", "payload_kg = 0,6", "line 10"),
        ("min_m = [0.2, -0.55, -0.005]", "", "workspace.min_m: missing"),
        ("min_m = [0.2,", "min_m = [0.8,", "min_m must be below"),
        ("[0.5, 0, 0] ", "[-0.5, 0, 0] ", "bin is outside the workspace.*base_link"),
        ("longest_object_m = 0.15", "longest_object_m = 0.5", "transit height of 0.630"),
        ("[0.45, -0.4, 0.2,", "[0.45, 0, 0.2,", "drop_pose is over the bin"),
        ("[0.3, -0.35, 0.35,", "[0.5, 0, 0.35,", "block a fixed camera"),
        ('kind = "vacuum"\n', 'kind = "magnet"\n', "gripper.kind: .*robotiq.*vacuum.*not 'magnet'"),
        ('kind = "vacuum"\n', "", "gripper.kind: .*is missing"),
        ("version = 1", 'version = "1"', "without quotes"),
        ("version = 1", "", "it has none"),
        ("{ diameter_m = 0.08,", "{ x_m = 0.08,", r"gripper.body\[1\]: give either"),
        ("version = 1", "version = 2", "its version is 2"),
    ],
)
def test_mistakes_are_refused_by_name(tmp_path, old, new, message):
    assert old in TEXT
    with pytest.raises(InputError, match=message):
        read(tmp_path, TEXT.replace(old, new, 1))


def test_windows_files_and_the_commented_defaults_change_nothing(tmp_path):
    plain = read(tmp_path, TEXT)
    assert read(tmp_path, "\ufeff" + TEXT.replace("\n", "\r\n")) == plain
    vacuum, robotiq, camera = re.split(r"# For a Robotiq.*|(?=\[camera\])", TEXT)
    vacuum, camera = (re.sub(r"(?m)^# (?=\w+ = )", "", part) for part in (vacuum, camera))
    assert read(tmp_path, vacuum + camera) == plain
    jaws = read(tmp_path, vacuum.split("[gripper]")[0] + re.sub(r"(?m)^# ", "", robotiq) + camera).gripper
    assert jaws.tool == ROBOTIQ.gripper.tool and jaws.model_copy(update={"body": None}) == ROBOTIQ.gripper


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"T_base_camera = {DOWN.replace('0.8', '800')}", "T_base_camera: .*metres"),
        (f"T_base_camera = {DOWN.replace('[[1,', '[[1.004,')}", "T_base_camera: .*rotation"),
        (f"T_base_camera = {DOWN.replace('[[1,', '[[-1,')}", "T_base_camera: .*rotation"),
        (f"T_tcp_camera = {DOWN}", "is it in the base frame"),
        (f"T_tcp_camera = {np.eye(4).tolist()}", 'no T_base_camera, which camera.mounting = "fixed" needs'),
        (None, "pickorder-hardware calibrate"),
    ],
)
def test_a_bad_calibration_is_refused_by_name(tmp_path, line, message):
    if line:
        (tmp_path / "calibration.toml").write_text(f"version = 1\n{line}")
    with pytest.raises(InputError, match=message):
        read(tmp_path, TEXT).read_calibration()


def test_a_block_behind_a_cup_is_kept_clear_whichever_way_it_faces(tmp_path):
    cell = read(tmp_path, TEXT.replace("{ diameter_m = 0.08,", "{ x_m = 0.12, y_m = 0.05,"))
    assert cell.gripper.tool.body[1].diameter_m == pytest.approx(0.13)


def test_the_arm_never_acts_on_a_recording():
    with (
        pytest.raises(InputError, match="recorded frames"),
        connect(changed(VACUUM, "camera", recording="a.db3"), True),
    ):
        pass
