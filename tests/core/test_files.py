import errno
import json
import os

import numpy as np
import pytest
from PIL import Image

from pickorder import RGBD, InputError, Intrinsics, WriteError, read_camera, read_frame, write_frame
from pickorder.files import read_mask_file, write_atomically, write_image

RGB = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
DEPTH = np.random.default_rng(1).integers(0, 65536, (24, 32), np.uint16)
LENS = Intrinsics(30.25, 31.5, 15.5, 11.75)
SIZE = {"width": 32, "height": 24}
PLAIN = {"fx": 30.25, "fy": 31.5, "cx": 15.5, "cy": 11.75}
REALSENSE = {"fx": 30.25, "fy": 31.5, "ppx": 15.5, "ppy": 11.75, "coeffs": [-0.05, 0.06, 0, 0, -0.02], **SIZE}


@pytest.fixture
def folder(tmp_path):
    write_frame(tmp_path / "frame", RGBD(RGB, DEPTH, LENS, 0.0001))
    return tmp_path / "frame"


@pytest.fixture
def full_disk(monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)


@pytest.mark.parametrize(
    "depth", [DEPTH, DEPTH * np.int32(9), np.where(DEPTH > 9000, DEPTH / 7e4, np.nan), DEPTH / np.float32(7e4)]
)
@pytest.mark.parametrize("everything", [True, False])
def test_a_frame_comes_back_unchanged(tmp_path, depth, everything):
    lens = Intrinsics(100 / 3, 31, 15, 12, (0.1, -0.2, 0.001, 0.002, 0.05), **SIZE)
    rgbd = RGBD(RGB, depth, *((lens, 0.00025, np.eye(4) + np.eye(4, k=3) / 3, 1.8e9 + 0.1) if everything else ()))
    write_frame(tmp_path / "new" / "bäcker 1", rgbd)
    back = read_frame(tmp_path / "new" / "bäcker 1")
    assert back.depth.dtype == depth.dtype
    for name in "rgb", "depth", "T_base_camera", "intrinsics", "depth_unit_m", "time_s":
        np.testing.assert_array_equal(getattr(back, name), getattr(rgbd, name))


def test_a_folder_from_elsewhere_is_read_and_its_unit_is_not_guessed(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "rgb.jpg")
    Image.fromarray(DEPTH).save(tmp_path / "depth.png")
    (tmp_path / "camera.json").write_text(json.dumps({**PLAIN, "depth_scale": 1.0}))
    assert (read_frame(tmp_path).intrinsics, read_frame(tmp_path).depth_unit_m) == (LENS, None)
    assert read_frame(tmp_path, depth_unit_m=0.001).depth_unit_m == 0.001
    Image.fromarray(RGB).save(tmp_path / "rgb.png")
    with pytest.raises(InputError, match="rgb.png and rgb.jpg"):
        read_frame(tmp_path)


@pytest.mark.parametrize("name", ["d.png", "d.TIF", "d.npy"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P"])
def test_colour_and_depth_files_as_people_save_them(tmp_path, name, mode):
    colour = Image.fromarray(RGB).convert(mode)
    colour.save(tmp_path / "c.png")
    write_image(tmp_path / name, DEPTH)
    rgbd = read_frame(tmp_path / "c.png", tmp_path / name)
    assert (rgbd.rgb == np.asarray(colour.convert("RGB"))).all()
    assert (rgbd.depth == DEPTH).all()


def test_float_tiff_depth_is_metres(folder):
    Image.fromarray(np.full((24, 32), 0.75, np.float32)).save(folder / "float.tiff")
    assert (read_frame(folder / "rgb.png", folder / "float.tiff").depth_m == 0.75).all()


@pytest.mark.parametrize(
    ("name", "content", "lens"),
    [
        ("c.json", json.dumps(PLAIN).encode("utf-16"), LENS),
        ("c.json", json.dumps({key: str(value) for key, value in PLAIN.items()}).encode("utf-8-sig"), LENS),
        ("c.json", LENS.K.tolist(), LENS),
        (
            "c.json",
            {"intrinsic_matrix": [30.25, 0, 0, 0, 31.5, 0, 15.5, 11.75, 1], **SIZE},
            Intrinsics(**PLAIN, **SIZE),
        ),
        (
            "c.json",
            {"color_intrinsics": {**REALSENSE, "model": "distortion.inverse_brown_conrady"}, "depth_intrinsics": {}},
            Intrinsics(**PLAIN, distortion=REALSENSE["coeffs"], **SIZE),
        ),
        ("c.json", {"K": LENS.K.tolist(), "dist": [[0.1, 0, 0, 0]]}, Intrinsics(**PLAIN, distortion=(0.1, 0, 0, 0))),
        ("k.txt", b"# K\r\n3.025e1\t0 15.5\r\n0 31.5 11.75\r\n0 0 1\r\n\r\n", LENS),
        ("k.txt", str(LENS.K).encode(), LENS),
        ("k.csv", '"30.25",0,15.5\n0,31.5,11.75\n0,0,1'.encode("utf-8-sig"), LENS),
        ("c.json", {"intrinsics": PLAIN, **SIZE}, Intrinsics(**PLAIN, **SIZE)),
    ],
)
def test_camera_files_as_people_have_them(tmp_path, name, content, lens):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    assert read_camera(tmp_path / name) == {"intrinsics": lens}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.json", "", "is empty"),
        ("c.json", "{'fx': 1}", "not JSON"),
        ("c.json", {"focal": 600}, "no intrinsics.*focal"),
        ("c.json", {"fx": 30, "fy": 30, "cx": 16}, "lack cy"),
        ("c.json", {**PLAIN, "fx": "30,25"}, "fx.*30,25"),
        ("c.json", {"format": "pickorder-frame", "version": 2}, "version is 2"),
        ("c.json", {**REALSENSE, "model": "distortion.kannala_brandt4"}, "kannala_brandt4"),
        ("c.json", {"rectified.0.fx": "964.6"}, "depth sensor"),
        ("k.csv", "30,25;0;15,5\n0;31,5;11,75\n0;0;1", "decimal points"),
    ],
)
def test_a_bad_camera_file_is_named_with_its_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_camera(tmp_path / name)


@pytest.mark.parametrize("name", ["rgb.png", "depth.png", "camera.json"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_truncated_file_is_named(folder, name, share):
    content = (folder / name).read_bytes()
    (folder / name).write_bytes(content[: int(len(content) * share)])
    with pytest.raises(InputError, match=name):
        read_frame(folder)


def test_pickled_arrays_are_not_loaded(folder):
    np.save(folder / "objects.npy", np.array([{}]))
    np.savez(folder / "objects.npz", np.array([{}]))
    for name in "objects.npy", "objects.npz":
        with pytest.raises(InputError, match=name):
            read_mask_file(folder / name)


def test_an_oversized_image_is_refused_before_it_is_decoded(folder):
    (folder / "huge.pgm").write_bytes(b"P5 8000 8000 65535\n")
    with pytest.raises(InputError, match="8000x8000"):
        read_frame(folder / "rgb.png", folder / "huge.pgm")


def test_mask_files(tmp_path):
    labels = np.arange(6, dtype=np.uint8).reshape(2, 3)
    palette = Image.fromarray(labels)
    palette.putpalette(RGB[0].ravel().tolist())
    palette.save(tmp_path / "palette.png")
    Image.fromarray(np.dstack([labels * 0, labels // 2, labels % 2])).save(tmp_path / "colours.png")
    np.savez(tmp_path / "stack.npz", masks=labels[None] > 2, scores=[1])
    assert (read_mask_file(tmp_path / "palette.png") == labels).all()
    assert read_mask_file(tmp_path / "colours.png").ravel().tolist() == [0, 1, 256, 257, 512, 513]
    assert (read_mask_file(tmp_path / "stack.npz") == (labels > 2)).all()


def test_a_frame_is_replaced_only_on_request_and_other_files_never(folder):
    other = RGBD(RGB, DEPTH / 1e4)
    with pytest.raises(WriteError, match="overwrite=True"):
        write_frame(folder, other)
    write_frame(folder, other, overwrite=True)
    assert (read_frame(folder).depth == other.depth).all()
    assert os.listdir(folder.parent) == ["frame"]
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(WriteError, match="notes.txt"):
        write_frame(folder, other, overwrite=True)


def test_a_full_disk_leaves_the_earlier_files_whole(folder, full_disk):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(WriteError, match="No space"):
        write_frame(folder, RGBD(RGB[::-1], DEPTH[::-1]), overwrite=True)
    with pytest.raises(WriteError, match="No space"):
        write_atomically(folder / "camera.json", "{}")
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    assert os.listdir(folder.parent) == ["frame"]


def test_writing_through_a_link_keeps_the_link(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "file")
    write_atomically(tmp_path / "link", "new")
    assert (tmp_path / "file").read_text() == "new"
