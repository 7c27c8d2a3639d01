"""from_ros, and from_cloud on a PointCloud2."""

import array
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from ros_messages import STAMP_S, ros_version

from pickorder import RGBD, InputError, Intrinsics, from_cloud, from_ros

RGB = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
MM = np.random.default_rng(1).integers(500, 900, (48, 64), np.uint16)
LENS, SIZE = Intrinsics(60, 62, 31.25, 23.75, (), 64, 48), (64, 48)
D, P = (-0.3, 0.1, 0.001, -0.002, 0.0), Intrinsics(54, 57, 31, 24).K
BGRA = np.dstack([RGB[..., ::-1], MM.astype(np.uint8)])


@pytest.fixture(params=[1, 2], ids=["ros1", "ros2"])
def ros(request):
    return ros_version(request.param)


def images(ros, rgb=RGB, depth=MM):
    return ros.image(rgb, "rgb8"), ros.image(depth, "16UC1")


@pytest.mark.parametrize("padding", [0, 3])
@pytest.mark.parametrize(
    ("encoding", "pixels", "expected"),
    [
        ("rgb8", RGB, RGB),
        ("bgr8", RGB[..., ::-1], RGB),
        ("bgra8", BGRA, RGB),
        ("rgba8", BGRA[..., [2, 1, 0, 3]], RGB),
        ("mono8", RGB[..., 0], RGB[..., :1]),
        ("mono16", RGB[..., 0] * np.uint16(16), RGB[..., :1]),
    ],
)
def test_colour_encodings(ros, encoding, pixels, expected, padding):
    assert (from_ros(ros.image(pixels, encoding, padding), images(ros)[1]).rgb == expected).all()


@pytest.mark.parametrize("big", [False, True])
@pytest.mark.parametrize("padding", [0, 3])
@pytest.mark.parametrize(("encoding", "unit_m"), [("16UC1", 0.001), ("mono16", 0.001), ("32FC1", None)])
def test_depth_encodings(ros, encoding, unit_m, padding, big):
    holes = MM > 800
    depth = MM * ~holes if unit_m else np.where(holes, np.nan, MM / 1000).astype(np.float32)
    depth, info = ros.image(depth, encoding, padding, big), ros.camera_info(LENS.K, SIZE, [0] * 5)
    rgbd = from_ros(images(ros)[0], depth, info, depth_unit_m=unit_m, T_base_camera=np.eye(4))
    np.testing.assert_allclose(rgbd.depth_m, MM * ~holes / 1000, rtol=1e-6)
    assert (rgbd.intrinsics, rgbd.time_s) == (LENS, STAMP_S) and (rgbd.T_base_camera == np.eye(4)).all()


def test_the_unit_is_not_guessed(ros):
    for depth in ros.image(MM, "16UC1"), ros.image(MM.astype(np.float32), "32FC1"):
        rgbd = from_ros(images(ros)[0], depth)
        with pytest.raises(InputError, match="depth_unit_m"):
            _ = rgbd.depth_m


def test_the_time_is_the_earlier_stamp_and_zero_is_none(ros):
    times_s = [
        from_ros(ros.image(RGB, "rgb8", stamp_s=first), ros.image(MM, "16UC1", stamp_s=second)).time_s
        for first, second in [(9.5, 9.25), (0, 4), (0, 0)]
    ]
    assert times_s == [9.25, 4, None]


@pytest.mark.parametrize("container", [bytes, list, lambda data: array.array("B", data)])
def test_the_containers_and_stamps_of_rospy_and_rclpy(container):
    header = SimpleNamespace(stamp=SimpleNamespace(secs=5, nsecs=500_000_000), frame_id="/colour_optical")
    rgb, depth = (replace(one, data=container(one.data.tobytes())) for one in images(ros_version(1)))
    rgbd = from_ros(rgb, replace(depth, header=header))
    assert (rgbd.rgb == RGB).all() and (rgbd.depth == MM).all() and rgbd.time_s == 5.5


def test_raw_or_rectified_must_be_said_where_they_differ(ros):
    def lens(info, **choice):
        return from_ros(*images(ros), info, **choice).intrinsics

    bent = ros.camera_info(LENS.K, SIZE, D, P)
    with pytest.raises(InputError, match="rectified=False"):
        lens(bent)
    assert lens(bent, rectified=False) == replace(LENS, distortion=D)
    assert lens(bent, rectified=True) == Intrinsics(54, 57, 31, 24, (), *SIZE)
    slight = (0.002, 0, 0, 0, 0, 0.001, 0, 0)
    assert lens(ros.camera_info(LENS.K, SIZE, slight, model="rational_polynomial")).distortion == slight
    fisheye = ros.camera_info(LENS.K, SIZE, [0] * 4, P, model="equidistant")
    assert lens(fisheye, rectified=True).fx == 54
    with pytest.raises(InputError, match="equidistant"):
        lens(fisheye)


@pytest.mark.parametrize(
    ("binning", "roi"), [((2, 4), (0, 0, 0, 0)), ((0, 0), (8, 4, 40, 32)), ((4, 2), (8, 4, 40, 32))]
)
def test_a_binned_window_sees_the_points_of_the_whole_sensor(ros, binning, roi):
    (x0, y0, width, height), (across, down) = roi if any(roi) else (0, 0, *SIZE), np.maximum(binning, 1)
    whole = RGBD(RGB, np.full(MM.shape, 0.7), LENS).points_m[y0 : y0 + height, x0 : x0 + width]
    expected = whole.reshape(height // down, down, width // across, across, 3).mean(axis=(1, 3))
    small = images(ros, np.zeros(expected.shape, np.uint8), np.full(expected.shape[:2], 700, np.uint16))
    rgbd = from_ros(*small, ros.camera_info(LENS.K, SIZE, binning=binning, roi=roi), depth_unit_m=0.001)
    np.testing.assert_allclose(rgbd.points_m, expected, atol=1e-6)


def test_bad_messages_are_refused_with_their_cause(ros):
    rgb, depth = images(ros)
    for arguments, message in [
        ((depth, rgb), "Colour comes first"),
        ((ros.image(RGB[..., 0], "bayer_rggb8"), depth), "bayer_rggb8.*image_proc"),
        ((ros.image(RGB, "8UC3"), depth), "8UC3"),
        ((ros.message("CompressedImage", format="jpeg", data=RGB.ravel()), depth), "uncompressed"),
        ((rgb, replace(depth, data=depth.data[:-1])), "depth is damaged or cut short"),
        ((rgb, replace(depth, encoding="32FC1")), "depth is damaged"),
        ((rgb, replace(depth, width=10**5, height=10**5)), "50,000,000"),
        ((rgb, ros.image(MM[::2, ::2], "16UC1")), "Align"),
        ((rgb, ros.image(MM, "16UC1", frame_id="depth_optical")), "aligned to colour"),
        ((rgb, depth, ros.camera_info(LENS.K, SIZE, frame_id="depth_optical")), "colour camera's CameraInfo"),
        ((rgb, depth, ros.camera_info(LENS.K * 0, SIZE)), "without a calibration"),
        ((rgb, depth, ros.camera_info(LENS.K, (128, 96))), "128x96"),
        ((rgb, depth, depth), "CameraInfo has 9 numbers"),
    ]:
        with pytest.raises(InputError, match=message):
            from_ros(*arguments)


@pytest.mark.parametrize(("padding", "big"), [(0, False), (5, False), (8, True)])
def test_a_cloud_gives_its_colours_points_and_lens(ros, padding, big):
    points_m = RGBD(RGB, MM * (MM < 800), LENS, 0.001).points_m
    rgbd = from_cloud(ros.cloud(points_m, RGB, padding, big))
    assert (rgbd.rgb == RGB).all() and rgbd.time_s == STAMP_S and not rgbd.intrinsics.distortion
    np.testing.assert_allclose(rgbd.points_m, points_m, atol=1e-6)
    np.testing.assert_allclose(rgbd.intrinsics.K, LENS.K, atol=1e-3)


def test_a_cloud_needs_colours_and_a_grid(ros):
    points_m = RGBD(RGB, MM, LENS, 0.001).points_m
    assert (from_cloud(ros.cloud(points_m), RGB).rgb == RGB).all()
    with pytest.raises(InputError, match="no colours"):
        from_cloud(ros.cloud(points_m))
    with pytest.raises(InputError, match="not organised"):
        from_cloud(ros.cloud(points_m.reshape(1, -1, 3)), RGB)
