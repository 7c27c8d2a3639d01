"""Calibrations as ROS and OpenCV write them. The other camera files are in test_files.py."""

import json

import numpy as np
import pytest

from pickorder import RGBD, InputError, Intrinsics, read_camera, read_frame, write_frame

D = 0.11, -0.21, 0.001, 1e-05, 0.0
K = 615.25, 0.0, 321.75, 0.0, 614.5, 238.5, 0.0, 0.0, 1.0
P = 625.5, 0.0, 322.5, 0.0, 0.0, 624.25, 239.25, 0.0, 0.0, 0.0, 1.0, 0.0
RAW = Intrinsics(615.25, 614.5, 321.75, 238.5, D, 640, 480)
RECTIFIED = Intrinsics(625.5, 624.25, 322.5, 239.25, (), 640, 480)

CALIBRATION = f"""image_width: 640
image_height: 480
camera_name: narrow_stereo
camera_matrix:
  rows: 3
  cols: 3
  data: [615.25,   0.  , 321.75,
           0.  , 614.5 , 238.5 ,
           0.  ,   0.  ,   1.  ]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: {list(D)}
projection_matrix:
  rows: 3
  cols: 4
  data: {list(P)}
"""
_ECHO = """header:
  stamp:
    sec: 1700000000
  frame_id: "camera_color_optical_frame"
height: 480
width: 640
distortion_model: "plumb_bob"
{}binning_x: 0
binning_y: 0
roi:
  x_offset: 0
  y_offset: 0
  height: 0
  width: 0
  do_rectify: False
---
"""
ROS1_ECHO = _ECHO.format(f"D: {list(D)}\nK: {list(K)}\nP: {list(P)}\n")
ROS2_ECHO = _ECHO.format("".join("\n- ".join(map(str, row)) + "\n" for row in [("d:", *D), ("k:", *K), ("p:", *P)]))


def read(tmp_path, name, content, **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_camera(tmp_path / name, **options)


@pytest.mark.parametrize("text", [CALIBRATION, ROS1_ECHO, ROS2_ECHO], ids=["calibration", "rostopic", "ros2"])
def test_ros_calibrations_as_people_save_them(tmp_path, text):
    for name, content in [
        ("c.yaml", text),
        ("c.YML", text.replace("\n", "\r\n").encode("utf-8-sig")),
        ("c.yaml", text.encode("utf-16")),
        ("echo.txt", f"---\n{text}"),
    ]:
        assert read(tmp_path, name, content) == {"intrinsics": RAW}
        assert read(tmp_path, name, content, rectified=True) == {"intrinsics": RECTIFIED}


def test_an_echo_that_ran_long_and_was_cut_off_gives_its_first_message(tmp_path):
    assert read(tmp_path, "c.yaml", ROS1_ECHO * 4000 + "K: [615.") == {"intrinsics": RAW}


def test_binning_in_a_file_counts(tmp_path):
    lens = read(tmp_path, "c.yaml", ROS2_ECHO.replace("binning_x: 0", "binning_x: 2"))["intrinsics"]
    assert (lens.width, lens.height, lens.fx, lens.fy) == (320, 480, 615.25 / 2, 614.5)


def test_opencvs_own_file(tmp_path):
    import cv2

    storage = cv2.FileStorage(str(tmp_path / "c.yml"), cv2.FILE_STORAGE_WRITE)
    storage.write("image_width", 640)
    storage.write("image_height", 480)
    storage.write("camera_matrix", np.reshape(K, (3, 3)))
    storage.write("distortion_coefficients", np.array([D]))
    storage.release()
    assert read_camera(tmp_path / "c.yml") == {"intrinsics": RAW}
    older = "%YAML:1.0\n" + (tmp_path / "c.yml").read_text().split("\n", 1)[1]
    assert read(tmp_path, "c.yml", older) == {"intrinsics": RAW}
    with pytest.raises(InputError, match="no projection matrix"):
        read_camera(tmp_path / "c.yml", rectified=True)


def test_a_frame_folder_may_hold_ours_as_yaml(tmp_path):
    write_frame(tmp_path / "f", RGBD(np.zeros((480, 640), np.uint8), np.ones((480, 640)), RAW, 1e-05, np.eye(4)))
    text = (tmp_path / "f" / "camera.json").read_text()
    (tmp_path / "f" / "camera.yaml").write_text(text)
    with pytest.raises(InputError, match="camera.json and camera.yaml"):
        read_frame(tmp_path / "f")
    (tmp_path / "f" / "camera.json").unlink()
    back = read_frame(tmp_path / "f")
    assert (back.intrinsics, back.depth_unit_m, back.time_s) == (RAW, 1e-05, None)
    assert (back.T_base_camera == np.eye(4)).all()


def test_titles_above_a_matrix_and_a_version_with_a_point(tmp_path):
    expected = {"intrinsics": Intrinsics.from_matrix(RAW.K)}
    assert read(tmp_path, "k.csv", "sep=;\nLeft camera;;\n;;\n615.25;0;321.75\n0;614.5;238.5\n0;0;1") == expected
    assert read(tmp_path, "c.json", json.dumps({"format": "pickorder-frame", "version": 1.0, "K": K})) == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.yaml", CALIBRATION.replace("plumb_bob", "equidistant"), "equidistant"),
        ("c.yaml", CALIBRATION.replace("  rows", "\trows"), "not YAML .line 5"),
        ("c.yaml", CALIBRATION[:150], "not YAML"),
        ("c.yaml", CALIBRATION + "image_width: 1280\n", "image_width is given twice"),
        ("c.yaml", ROS1_ECHO.replace("615.25", "615,25"), "9 numbers in K"),
        ("c.yaml", ROS1_ECHO.replace("615.25", "0.0"), "without a calibration"),
        ("c.yaml", ROS2_ECHO.replace("- 0.001", "- '...'"), "d must be a list of numbers"),
        ("c.yaml", "!!python/object/apply:os.getcwd []", "a camera file is"),
        ("c.json", '{"fx": 600, "fy": 600, "cx": 320, "cy": 240, "fx": 900}', "fx is given twice"),
        ("k.csv", "615,0,320\n0,n/a,240\n0,0,1", "line 2.*n/a"),
        pytest.param("frames.bag", bytes(2 << 20), "over 1,048,576 bytes", id="large"),
    ],
    ids=lambda text: text[-20:],
)
def test_a_bad_calibration_is_named_with_its_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(tmp_path, name, content)


@pytest.mark.parametrize(
    "stated",
    [
        *({key: [D]} for key in ("dist_coeff", "dist_coeffs", "distCoeffs", "distortion_coeffs", "Distortion_Params")),
        dict(zip(("k1", "k2", "p1", "p2", "k3"), D, strict=True)),
        dict(zip(("K1", "K2", "P1", "P2"), D[:4], strict=True)),
    ],
)
def test_distortion_is_read_however_a_calibration_script_names_it(tmp_path, stated):
    content = json.dumps({"camera_matrix": K, "width": 640, "height": 480, "distance_m": 1, **stated})
    assert read(tmp_path, "camera.json", content)["intrinsics"] == RAW


def test_k1_to_k4_alone_are_a_fisheyes(tmp_path):
    with pytest.raises(InputError, match="fisheye"):
        read(tmp_path, "camera.json", json.dumps({"K": K, "k1": 0.1, "k2": 0.02, "k3": 0.01, "k4": -0.003}))
