"""What must hold for any input, beside any other program, and when a write goes wrong."""

import os
import subprocess
import sys
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import repeat

import numpy as np
import pytest
from drawn_scenes import INTRINSICS, draw
from hypothesis import given, settings
from hypothesis import strategies as st

import pickorder
from pickorder import RGBD, InputError, plan_grasps, rank_instances, read_frame, write_frame
from pickorder.files import read_mask_file
from pickorder.masks import read_masks

piles = st.integers(0, 3)
few = settings(max_examples=8, derandomize=True, deadline=None)
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals, limits and /proc")
LAYOUTS = [
    np.asfortranarray,
    lambda array: array[::-1, ::-1].copy()[::-1, ::-1],
    lambda array: np.flip(np.flip(array, -1).copy(), -1),
    lambda array: array.repeat(2, axis=1)[:, ::2],
    lambda array: array.astype(array.dtype.newbyteorder()),
]


@cache
def pile(seed):
    """Colour, depth in mm with holes, and labels of six blocks at random."""
    rng = np.random.default_rng(seed)
    corners, sizes = rng.integers(40, 330, (6, 2)), rng.integers(60, 140, (6, 2))
    blocks = [(*corners[k], *(corners + sizes)[k], 25 * k + 25, rng.integers(256, size=3)) for k in range(6)]
    rgb, depth, labels, _ = draw(blocks)
    return rgb, depth * (rng.random(depth.shape) > 0.05), labels


@cache
def reference(seed, with_masks):
    rgb, depth, labels = pile(seed)
    return rank_instances(RGBD(rgb, depth), masks=labels if with_masks else None)


def assert_same(ranking, expected):
    assert (ranking.labels == expected.labels).all()
    for one, other in zip(ranking.to_dict()["instances"], expected.to_dict()["instances"], strict=True):
        assert one | {"source_id": 0} == other | {"source_id": 0}


def python(code, folder):
    command = [sys.executable, "-B", "-c", code]
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=120, check=False
    )


@few
@given(
    piles, st.booleans(), st.sampled_from([np.uint16(4), np.uint16(10), np.int32(1000), np.float32(0.001), 1 / 25.4])
)
def test_the_depth_unit_changes_nothing(seed, with_masks, per_mm):
    (rgb, depth, labels), expected = pile(seed), reference(seed, with_masks)
    scaled = depth.astype(np.asarray(per_mm).dtype) * per_mm
    ranking = rank_instances(RGBD(rgb, scaled), masks=labels if with_masks else None)
    assert len(ranking) == len(expected) and (ranking.labels != expected.labels).mean() < 1e-3
    assert [one.visibility for one in ranking] == pytest.approx([one.visibility for one in expected], abs=0.01)


@few
@given(piles, st.permutations([1, 2, 9, 255, 70_000, 2**40]), st.booleans())
def test_mask_numbering_changes_nothing(seed, ids, as_stack):
    rgb, depth, labels = pile(seed)
    renamed = np.array([0, *ids])[labels]
    masks = renamed == np.sort(ids)[:, None, None] if as_stack else renamed
    assert_same(rank_instances(RGBD(rgb, depth), masks=masks), reference(seed, True))


@few
@given(piles, st.booleans(), st.permutations(LAYOUTS))
def test_array_layout_changes_nothing(seed, with_masks, layouts):
    rgb, depth, labels = (layout(array) for layout, array in zip(layouts, pile(seed), strict=False))
    assert_same(rank_instances(RGBD(rgb, depth), masks=labels if with_masks else None), reference(seed, with_masks))


@few
@given(piles, st.integers(1, 300), st.integers(1, 300), st.sampled_from([1e-30, 1, 1e30]), st.booleans())
def test_odd_frames_give_values_in_range_and_leave_no_trace(seed, height, width, scale, with_masks):
    expected, (rgb, depth, labels) = reference(seed, False), pile(seed)
    part, rng = np.s_[150 : 150 + height, 150 : 150 + width], np.random.default_rng(seed)
    wild = scale * np.exp(rng.normal(0, 2, (height, width)))
    odd = np.choose(rng.integers(8, size=wild.shape).clip(0, 4), [np.nan, np.inf, -1, wild, (depth[part] + 1) * scale])
    odd[::2] = wild[::2]
    ranking = rank_instances(RGBD(rgb[part], odd), masks=labels[part] if with_masks else None)
    assert 0 <= ranking.blind_share <= 1
    for one in ranking:
        shares = [one.confidence, one.p_clear, one.p_liftable, one.depth_share, *one.cover_probability.values()]
        (low, high), (x0, y0, x1, y1) = one.visibility_interval, one.box_xyxy
        assert 0 <= low <= one.visibility <= high <= 1 and all(0 <= share <= 1 for share in shares)
        assert 0 <= x0 < x1 <= width and 0 <= y0 < y1 <= height and one.mask[one.pixel_xy[::-1]]
    assert_same(rank_instances(RGBD(rgb, depth)), expected)


def test_threads_that_share_a_frame_rank_plan_and_draw_as_one_does():
    def answer(rgbd, masks, planner):
        ranking = rank_instances(rgbd, masks=masks)
        return ranking.to_dict(), plan_grasps(ranking, planner).to_dict(ranking), ranking.draw().tobytes()

    rgb, depth, labels, _ = draw()
    jobs = [None, labels], ["suction", "antipodal"]
    alone = list(map(answer, repeat(RGBD(rgb, depth, INTRINSICS, 0.001)), *jobs))
    with ThreadPoolExecutor(4) as pool:
        shared = repeat(RGBD(rgb, depth, INTRINSICS, 0.001))
        assert list(pool.map(answer, shared, *(job * 2 for job in jobs))) == alone * 2


# The libraries are imported first, because some add warning filters of their own.
_BESIDE_ANOTHER_PROGRAM = """
import gc, locale, logging, os, pathlib, pickle, random, signal, sys, threading, warnings
import numpy as np, onnxruntime, scipy.ndimage, scipy.sparse.csgraph, scipy.spatial, yaml
from PIL import Image, ImageFile

def state():
    return {
        "environment": (dict(os.environ), os.getcwd(), list(sys.path), locale.setlocale(locale.LC_ALL)),
        "threads": (threading.active_count(), os.sched_getaffinity(0), sys.getswitchinterval()),
        "seeds": (random.getstate(), pickle.dumps(np.random.get_state())),
        "logging": (logging.root.level, list(logging.root.handlers), logging.root.manager.disable),
        "warnings": (list(warnings.filters), warnings.showwarning, np.geterr(), np.get_printoptions()),
        "pillow": (Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES),
        "yaml": (dict(yaml.SafeLoader.yaml_constructors), repr(yaml.SafeLoader.yaml_implicit_resolvers)),
        "hooks": (sys.excepthook, sys.stdout, gc.isenabled(), [signal.getsignal(k) for k in (2, 13, 15)]),
    }

events, before = [], state()
sys.addaudithook(lambda event, _: event.startswith(("socket.", "subprocess.", "os.system")) and events.append(event))
import pickorder

pickorder.write_frame("frame", pickorder.read_frame(pathlib.Path(pickorder.__file__).with_name("demo_frame")))
os.rename("frame/camera.json", "frame/camera.yaml")
ranking = pickorder.rank_instances(pickorder.read_frame("frame"))
pickorder.rank_instances(ranking.rgbd, masks=ranking.labels).draw()
for planner in "suction", "antipodal":
    pickorder.plan_grasps(ranking, planner)
print([name for name, value in state().items() if value != before[name]], events, len(ranking) > 0)
"""


@linux_only
def test_the_core_changes_no_global_state_prints_nothing_and_opens_no_socket(tmp_path):
    result = python(_BESIDE_ANOTHER_PROGRAM, tmp_path)
    assert (result.stdout, result.stderr) == ("[] [] True\n", "")


# The hook stops the import, and so any report, unless reports are off.
_WITHOUT_TELEMETRY = """
import os, sys
os.environ.update(HOME=os.getcwd(), XDG_CACHE_HOME=os.getcwd())
del os.environ["ORT_DISABLE_TELEMETRY"]

def guard(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        assert os.environ.get("ORT_DISABLE_TELEMETRY") == "1"

sys.addaudithook(guard)
import pickorder

pickorder.load_model(threads=1)
print("ORT_DISABLE_TELEMETRY" in os.environ, os.listdir())
"""


@linux_only
def test_onnx_runtime_starts_without_its_usage_reports(tmp_path):
    assert python(_WITHOUT_TELEMETRY, tmp_path).stdout == "False []\n"


def test_limits_are_enforced_before_memory_is_spent(tmp_path):
    huge, wide = (8000, 8000), (2000, 2000)
    np.lib.format.open_memmap(tmp_path / "huge.npy", "w+", np.uint16, huge)  # a sparse file
    with zipfile.ZipFile(tmp_path / "stack.npz", "w") as archive:
        archive.writestr("masks.npy", b"")
        archive.filelist[0].file_size = 2_100_000_000
    scattered = np.zeros(wide, np.uint16)
    scattered[0, :1000] = scattered[-1, 1000:] = np.arange(1, 1001)
    scattered[1, 1000:] = scattered[-2, :1000] = np.arange(1, 1001)[::-1]
    for refused, limit in [
        (lambda: RGBD(np.broadcast_to(0.5, (*huge, 3)), np.broadcast_to(0.5, huge)), "50,000,000"),
        (lambda: pickorder.from_cloud(*[np.broadcast_to(0.5, (*huge, 3))] * 2), "50,000,000"),
        (lambda: read_frame(tmp_path / "huge.npy", tmp_path / "huge.npy"), "50,000,000"),
        (lambda: read_masks(np.broadcast_to(True, (5000, *wide)), wide), "4,096"),
        (lambda: read_masks(repeat(scattered), wide), "4,096"),
        (lambda: read_masks(scattered, wide), "2,000,000,000"),
        (lambda: read_mask_file(tmp_path / "stack.npz"), "2,000,000,000"),
    ]:
        tracemalloc.start()
        try:
            with pytest.raises(InputError, match=limit):
                refused()
            assert tracemalloc.get_traced_memory()[1] < 20e6
        finally:
            tracemalloc.stop()


def test_negative_zeros_do_not_widen_a_mask():
    scores = np.full((2, 6, 7), -0.0)
    scores[1, 2:4, 3] = 1
    ((box, crop, area_px, source_id),) = read_masks(scores, (6, 7))
    assert (box, crop.tolist(), area_px, source_id) == ((3, 2, 4, 4), [[True], [True]], 2, 1)


@pytest.mark.parametrize("name", ["rgb.jpg", "rgb.png", "rgb.tif", "depth.png", "depth.tif", "depth.npy"])
@pytest.mark.parametrize("share", [0.02, 0.9])
def test_a_truncated_image_of_any_format_is_named(tmp_path, name, share):
    images = dict(zip(("rgb", "depth"), (image[:60, :80] for image in pile(0)), strict=False))
    paths = {kind: tmp_path / (name if name.startswith(kind) else f"{kind}.png") for kind in images}
    for kind, path in paths.items():
        pickorder.files.write_image(path, images[kind])
    os.truncate(tmp_path / name, int((tmp_path / name).stat().st_size * share))
    with pytest.raises(InputError, match=f"Cannot read .*{name}"):
        read_frame(*paths.values())


# Each child is killed at a later step of the write than the one before, until one gets through.
_KILLED_WRITES = """
import os, shutil, signal, sys, numpy as np, pickorder, PIL.Image
from pickorder.files import write_atomically

PIL.Image.preinit()
old, new = (pickorder.RGBD(np.full((4, 4), k, np.uint8), np.full((4, 4), k, np.uint16), time_s=k) for k in (1, 2))
for last_step in range(1, 99):
    pickorder.write_frame(f"{last_step}/frame", old)
    write_atomically(f"{last_step}/file", "old")
    if not os.fork():
        steps = iter(range(1, 999))
        changes = "open", "os.rename", "os.remove", "os.rmdir"
        sys.addaudithook(lambda event, _: event in changes and next(steps) == last_step and os.kill(os.getpid(), 9))
        write_atomically(f"{last_step}/file", "new")
        pickorder.write_frame(f"{last_step}/frame", new, overwrite=True)
        os._exit(0)
    if os.wait()[1] != signal.SIGKILL:
        break
"""


@linux_only
def test_a_write_killed_at_any_step_leaves_the_earlier_file_or_the_new_one_whole(tmp_path):
    assert python(_KILLED_WRITES, tmp_path).returncode == 0
    outcomes = set()
    for folder in tmp_path.iterdir():
        frame = read_frame(folder / "frame" if (folder / "frame").exists() else next(folder.glob(".frame.old-*")))
        assert (frame.rgb == frame.time_s).all() and (frame.depth == frame.time_s).all()
        outcomes.add(((folder / "file").read_text(), frame.time_s))
    assert outcomes == {("old", 1), ("new", 1), ("new", 2)}


@linux_only
def test_a_disk_that_fills_in_mid_file_gives_one_line_and_keeps_the_earlier_picture(tmp_path):
    write_frame(tmp_path / "frame", RGBD(*pile(0)[:2]))
    (tmp_path / "depth.png").write_text("earlier")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))"
    result = python(
        f"from pickorder.cli import main; {limit}; main('check frame --picture depth.png'.split())", tmp_path
    )
    assert (result.returncode, result.stderr) == (1, "Error: Cannot write depth.png: File too large\n")
    assert sorted(os.listdir(tmp_path)) == ["depth.png", "frame"] and (tmp_path / "depth.png").read_text() == "earlier"
