"""Frames from clouds, Open3D, torch and PIL. ROS is in test_ros.py."""

import io

import numpy as np
import pytest
from grasp_scenes import Scene, brick, moved, pose
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import pickorder
from pickorder import RGBD, InputError, Intrinsics, from_cloud, from_open3d
from pickorder.masks import read_masks

RGB = np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8)
MM = np.random.default_rng(1).integers(500, 900, (120, 160), np.uint16)
LENS = Intrinsics(150, 153, 81.25, 58.5, (), 160, 120)
POINTS_M = RGBD(RGB, MM, LENS, 0.001).points_m


@pytest.mark.parametrize(
    "distortion",
    [
        (),
        (-0.056, 0.065, -0.001, 0.0002, -0.021),
        (-0.28, 0.08, 0.001, -0.002),
        (0.52, -2.7, 0, 0, 1.56, 0.4, -2.5, 1.48),
    ],
)
@pytest.mark.parametrize("hole", [np.nan, 0])
def test_a_clouds_points_come_back_through_the_fitted_lens(distortion, hole):
    points_m = RGBD(RGB, MM * (MM < 800), Intrinsics(150, 153, 81.25, 58.5, distortion), 0.001).points_m
    rgbd = from_cloud(np.dstack([np.nan_to_num(points_m, nan=hole), np.ones(MM.shape)]), RGB)
    np.testing.assert_allclose(rgbd.points_m, points_m, atol=2e-4)
    np.testing.assert_allclose(rgbd.intrinsics.K, LENS.K, atol=0.1)


@pytest.mark.parametrize(
    ("focal_px", "distortion"), [(80, (0.52, -2.7, 0, 0, 1.56, 0.4, -2.5, 1.48)), (150, (-0.28, 0.08, 0.001, -0.002))]
)
@pytest.mark.parametrize("reach_px", [10, 20, 35])
@pytest.mark.parametrize("decimals", [3, 6])
def test_a_cloud_with_points_only_in_the_bin_gives_them_back(focal_px, distortion, reach_px, decimals):
    rows, cols = np.indices(MM.shape)
    in_bin = (np.abs(rows - 60) <= reach_px) & (np.abs(cols - 85) <= 1.4 * reach_px)
    points_m = RGBD(RGB, MM * in_bin, Intrinsics(focal_px, focal_px, 81, 58, distortion), 0.001).points_m
    np.testing.assert_allclose(from_cloud(points_m.round(decimals), RGB).points_m, points_m, atol=1e-3)


def test_a_cropped_cloud_can_be_saved_or_is_refused(tmp_path):
    pickorder.write_frame(tmp_path / "frame", from_cloud(POINTS_M[:, 70:], RGB[:, 70:]))
    np.testing.assert_allclose(pickorder.read_frame(tmp_path / "frame").points_m, POINTS_M[:, 70:], atol=1e-5)
    with pytest.raises(InputError, match="cropped"):
        from_cloud(POINTS_M[:, 90:], RGB[:, 90:])


def test_a_cloud_in_whole_millimetres_needs_its_unit():
    points_mm = np.rint(POINTS_M * 1000).astype(np.int16)
    rgbd = from_cloud(points_mm, RGB, depth_unit_m=0.001)
    np.testing.assert_allclose(rgbd.points_m, POINTS_M, atol=1e-4)
    assert not rgbd.intrinsics.distortion
    for cloud in points_mm, points_mm * 1.0:
        with pytest.raises(InputError, match="depth_unit_m"):
            _ = from_cloud(cloud, RGB).points_m


def test_a_grasp_planned_on_a_cloud_lands_on_the_object():
    scene = Scene([brick((0.06, 0.08, 0.04), 0.1, -0.05)], tilt_deg=15)
    rgbd = from_cloud(scene.rgbd().points_m, scene.rgbd().rgb)
    plan = pickorder.plan_grasps(pickorder.Ranking.from_masks(rgbd, scene.labels), "suction")
    np.testing.assert_allclose(scene.world(plan.grasps[0])[:3, 3], (0.1, -0.05, 0.04), atol=0.01)


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (POINTS_M.reshape(-1, 3), "organised"),
        (POINTS_M * (1, -1, -1), "behind the camera"),
        (POINTS_M * (1, -1, 1), "optical frame"),
        (POINTS_M[..., [2, 0, 1]] * (1, -1, -1), "optical frame"),
        (moved(pose((0.05, 0, 0)), POINTS_M), "optical frame"),
        (moved(pose(xyz_deg=(0, 0, 2)), POINTS_M), "optical frame"),
        (moved(pose(xyz_deg=(20, 0, 0)), POINTS_M), "optical frame"),
        (POINTS_M * (0, 0, 1), "one camera"),
        (POINTS_M[::2], "Align"),
    ],
)
def test_a_cloud_that_no_camera_saw_is_refused(points, message):
    with pytest.raises(InputError, match=message):
        from_cloud(points, RGB)


def test_a_cloud_without_points_cannot_see():
    with pytest.raises(pickorder.NoDepthError):
        pickorder.rank_instances(from_cloud(POINTS_M * np.nan, RGB))


def test_open3d_images_give_open3ds_own_points():
    import open3d as o3d

    pinhole = o3d.camera.PinholeCameraIntrinsic(160, 120, LENS.K)
    colour, grey = (
        o3d.geometry.RGBDImage.create_from_color_and_depth(
            o3d.geometry.Image(RGB), o3d.geometry.Image(MM), convert_rgb_to_intensity=choice
        )
        for choice in (False, True)
    )
    tensors = o3d.t.geometry.RGBDImage(*(o3d.t.geometry.Image(o3d.core.Tensor(one)) for one in (RGB, MM)))
    expected = np.asarray(o3d.geometry.PointCloud.create_from_rgbd_image(colour, pinhole).points).reshape(120, 160, 3)
    for rgbd in from_open3d(colour, pinhole), from_open3d(tensors, o3d.core.Tensor(LENS.K), depth_unit_m=0.001):
        assert (rgbd.rgb == RGB).all()
        np.testing.assert_allclose(rgbd.points_m, expected, atol=1e-6)
    np.testing.assert_allclose(from_open3d(grey).rgb[..., 1], Image.fromarray(RGB).convert("L"), atol=1)
    for wrong, message in (o3d.geometry.RGBDImage(), "empty"), (RGB, "takes an RGBDImage"):
        with pytest.raises(InputError, match=message):
            from_open3d(wrong)


@pytest.mark.parametrize(("dtype", "error"), [("float32", 0), ("float16", 0.0005), ("bfloat16", 0.004)])
def test_tensors_straight_from_a_network(dtype, error):
    import torch

    def tensor(values):
        return torch.tensor(values, dtype=getattr(torch, dtype), requires_grad=True) * 1

    rgbd = RGBD(tensor(RGB / 255).permute(2, 0, 1)[None], tensor(MM / 1000)[None, None], torch.tensor(LENS.K))
    np.testing.assert_allclose(rgbd.rgb, RGB, atol=255 * error)
    np.testing.assert_allclose(rgbd.depth_m, MM / 1000, atol=error + 1e-6)
    (patch,) = read_masks(tensor(MM > 700)[None, None], MM.shape)
    assert (patch.crop == (MM > 700)).all()


def test_a_pil_image_is_checked_before_and_while_it_is_decoded():
    with pytest.raises(InputError, match="8000x8000"):
        RGBD(RGB, Image.open(io.BytesIO(b"P5 8000 8000 65535\n")))
    Image.fromarray(RGB).save(file := io.BytesIO(), "PNG")
    with pytest.raises(InputError, match="rgb cannot be decoded.*truncated"):
        RGBD(Image.open(io.BytesIO(file.getvalue()[:9000])), MM)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.tuples(st.integers(1, 9), st.integers(1, 9), st.sampled_from([3, 4])),
    st.permutations(range(3)) | st.just([0, 1, 2]),
    st.tuples(*[st.sampled_from([1, 1, -1, 2])] * 2),
    st.sampled_from([slice(None), slice(2, None, -1), slice(None, None, -1), slice(1)]),
)
def test_colour_is_copied_exactly_from_any_view(shape, memory_order, steps, channels):
    stored = np.ascontiguousarray(np.resize(RGB, shape).transpose(memory_order)).transpose(np.argsort(memory_order))
    view = stored[:: steps[0], :: steps[1], channels]
    assert (RGBD(view, np.ones((1, *view.shape[:2], 1))).rgb == view[..., :3]).all()


def test_holes_are_found_in_every_part_of_a_large_frame():
    depth_m, holes = np.full((700, 600), 0.7, np.float32), np.zeros((700, 600), bool)
    for row, hole in (0, np.nan), (217, np.inf), (218, 65.535), (500, 6.5535), (699, 65535):
        depth_m[row, 5:7], holes[row, 5] = (hole, 7.0), True
    rgb = np.resize(RGB, (700, 600, 3))
    rgbd = RGBD(rgb / np.float32(255), depth_m)
    assert (rgbd.valid == ~holes).all() and (rgbd.rgb == rgb).all()
