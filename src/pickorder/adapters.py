"""Frames from ROS messages, Open3D images and organised point clouds. Neither ROS nor Open3D is imported."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pickorder.camera_info import camera_info_intrinsics, field
from pickorder.checks import as_array, check_pixels
from pickorder.errors import InputError
from pickorder.frame import RGBD
from pickorder.lens import Intrinsics
from pickorder.lens_fit import fit_intrinsics

# An Image's encoding: the type of a channel, and how many there are.
_COLOUR_ENCODINGS = {
    **dict.fromkeys(("rgb8", "bgr8"), ("u1", 3)),
    **dict.fromkeys(("rgba8", "bgra8"), ("u1", 4)),
    **dict.fromkeys(("mono8", "8UC1"), ("u1", 1)),
    "mono16": ("u2", 1),
}
_DEPTH_ENCODINGS = {"16UC1": ("u2", 1), "mono16": ("u2", 1), "32FC1": ("f4", 1), "64FC1": ("f8", 1)}
_POINT_FIELD_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"), 1))


def from_ros(
    rgb: Any,
    depth: Any,
    camera_info: Any = None,
    *,
    depth_unit_m: float | None = None,
    rectified: bool | None = None,
    T_base_camera: ArrayLike | None = None,
) -> RGBD:
    """A frame from two sensor_msgs/Image messages of ROS 1 or 2. Its `time_s` is the earlier of their stamps.

    Args:
        rgb: The colour image.
        depth: Depth that is aligned to it.
        camera_info: The colour camera's sensor_msgs/CameraInfo, for metric results.
        depth_unit_m: Metres per count, for metric results from 16UC1: 0.001 if the driver follows REP 118, which no
            message says. 32FC1 is in metres.
        rectified: Whether these are the rectified images or the raw ones. It is needed only where the two differ.
    """
    colour, distances = _ros_pixels(rgb, "rgb", _COLOUR_ENCODINGS), _ros_pixels(depth, "depth", _DEPTH_ENCODINGS)
    if rgb.encoding.startswith("bgr"):
        colour = colour[..., 2::-1]
    elif rgb.encoding == "mono16":  # sensors fill 10, 12 or 16 of its bits
        colour = colour / np.float32(max(colour.max(), 1))
    _check_same_camera(rgb, depth, "depth", "Use depth that is aligned to colour, such as aligned_depth_to_color")
    _check_same_camera(rgb, camera_info, "camera_info", "Use the colour camera's CameraInfo")
    intrinsics = None if camera_info is None else _ros_intrinsics(camera_info, rectified)
    return RGBD(colour, distances[..., 0], intrinsics, depth_unit_m, T_base_camera, _stamp_s(rgb, depth))


def from_cloud(
    points: Any, rgb: Any = None, *, depth_unit_m: float | None = None, T_base_camera: ArrayLike | None = None
) -> RGBD:
    """A frame from an organised point cloud in the camera's optical frame. The intrinsics are fitted to its points.

    Args:
        points: (H, W, 3) or (H, W, 4), with NaN or zeros where there is none, or a sensor_msgs/PointCloud2.
        rgb: The colour image, as for `RGBD`. By default, a PointCloud2's own colours.
        depth_unit_m: Metres per unit of the points, as for `RGBD`.
    """
    if hasattr(points, "point_step"):
        x, y, z, colours = _ros_cloud(points)
        rgb = colours if rgb is None else rgb
    else:
        cloud = as_array(points, "points")
        if cloud.ndim != 3 or cloud.shape[2] not in (3, 4):
            raise InputError(f"An organised cloud is (H, W, 3), with a point for every pixel; got {cloud.shape}")
        x, y, z = cloud[..., 0], cloud[..., 1], cloud[..., 2]
    if rgb is None:
        raise InputError("The cloud has no colours. Pass its colour image too: from_cloud(points, rgb)")
    rgbd = RGBD(rgb, z, None, depth_unit_m, T_base_camera, _stamp_s(points))
    rgbd.intrinsics = fit_intrinsics(x, y, z, rgbd.valid)
    return rgbd


def from_open3d(
    image: Any, intrinsics: Any = None, *, depth_unit_m: float | None = None, T_base_camera: ArrayLike | None = None
) -> RGBD:
    """A frame from Open3D's `geometry.RGBDImage` or `t.geometry.RGBDImage`.

    Args:
        intrinsics: A `PinholeCameraIntrinsic`, a 3x3 tensor or array, or an `Intrinsics`.
        depth_unit_m: As for `RGBD`. `create_from_color_and_depth` has made its depth metres already.
    """
    if not (hasattr(image, "color") and hasattr(image, "depth")):
        raise InputError(f"from_open3d takes an RGBDImage; got {type(image).__name__}")
    if image.is_empty():  # Open3D only warns when it cannot read a file
        raise InputError("The RGBDImage is empty. Check that Open3D could read both images, and their sizes agree")
    rgb, depth = (
        one.as_tensor().cpu().numpy() if hasattr(one, "as_tensor") else one for one in (image.color, image.depth)
    )
    if hasattr(intrinsics, "intrinsic_matrix"):
        intrinsics = Intrinsics.from_matrix(intrinsics.intrinsic_matrix, (), intrinsics.width, intrinsics.height)
    elif hasattr(intrinsics, "cpu") and not hasattr(intrinsics, "detach"):  # Open3D's tensor, not torch's
        intrinsics = intrinsics.cpu().numpy()
    return RGBD(rgb, depth, intrinsics, depth_unit_m, T_base_camera)


def _ros_pixels(message: Any, name: str, encodings: dict[str, tuple[str, int]]) -> np.ndarray:
    if not hasattr(message, "encoding"):
        raise InputError(f"{name} must be an uncompressed sensor_msgs/Image; got {type(message).__name__}")
    if message.encoding not in encodings:
        raise InputError(
            f"{name} is encoded as {message.encoding!r}, not as {', '.join(encodings)}. Colour comes first and depth "
            "second; image_proc converts other colour encodings"
        )
    kind, channels = encodings[message.encoding]
    return _view(message, name, kind, channels, 0, int(kind[1]) * channels, message.step)


def _ros_cloud(message: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]:
    if min(message.height, message.width) <= 1:
        raise InputError(
            f"The cloud is {message.width}x{message.height}, so it is not organised. Have the driver keep a point for "
            "every pixel (RealSense: ordered_pc), or use the images with from_ros"
        )
    fields, steps = {one.name: one for one in message.fields}, (message.point_step, message.row_step)
    if any(name not in fields or fields[name].datatype not in _POINT_FIELD_TYPES for name in "xyz"):
        raise InputError(f"The cloud needs the numeric fields x, y and z; it has {', '.join(fields)}")
    x, y, z = (
        _view(message, "The cloud", _POINT_FIELD_TYPES[one.datatype], 1, one.offset, *steps)[..., 0]
        for one in (fields[name] for name in "xyz")
    )
    if (packed := field(fields, "rgb", "rgba")) is None:
        return x, y, z, None
    word = _view(message, "The cloud", "u1", 4, packed.offset, *steps)  # 0xAARRGGBB, whatever type it claims
    return x, y, z, word[..., 1:] if message.is_bigendian else word[..., 2::-1]


def _view(message: Any, name: str, kind: str, channels: int, offset: int, pixel_step: int, row_step: int) -> np.ndarray:
    """(H, W, channels) values in a message's data, without a copy."""
    width, height = int(message.width), int(message.height)
    check_pixels(width, height, name)
    dtype = np.dtype((">" if message.is_bigendian else "<") + kind)
    data = np.frombuffer(bytes(message.data) if isinstance(message.data, list | tuple) else message.data, np.uint8)
    fits = offset + channels * dtype.itemsize <= pixel_step and width * pixel_step <= row_step
    if not fits or data.size != height * row_step:
        raise InputError(
            f"{name} is damaged or cut short: {data.size:,} bytes, for {height} rows of {row_step} bytes that each "
            f"hold {width} pixels of {pixel_step}"
        )
    return np.ndarray((height, width, channels), dtype, data, offset, (row_step, pixel_step, dtype.itemsize))


def _ros_intrinsics(info: Any, rectified: bool | None) -> Intrinsics:
    lens = camera_info_intrinsics(info, bool(rectified))
    if rectified is None and np.any(field(info, "P", "p")):
        # Where a raw pixel lands once rectified, by the whole sensor's matrices.
        whole = {name: field(info, name.upper(), name) for name in "kdp"}
        raw, straight = (camera_info_intrinsics(whole, choice) for choice in (False, True))
        u, v = np.meshgrid(np.linspace(0, info.width, 9), np.linspace(0, info.height, 9))
        if (apart_px := np.abs(raw.project(straight.rays(u, v)) - np.dstack([u, v])).max()) > 1:
            raise InputError(
                f"This camera's raw and rectified images differ by up to {apart_px:.1f} px, and an Image does not say "
                "which it is. Pass rectified=False for image_raw topics, or rectified=True for image_rect ones"
            )
    return lens


def _check_same_camera(rgb: Any, other: Any, name: str, advice: str) -> None:
    ours, theirs = (field(field(one, "header"), "frame_id", default="").lstrip("/") for one in (rgb, other))
    if ours and theirs and ours != theirs:
        raise InputError(
            f"rgb is in the frame {ours!r} but {name} in {theirs!r}. {advice}; if it is, give both one header.frame_id"
        )


def _stamp_s(*messages: Any) -> float | None:
    stamps = [field(field(message, "header"), "stamp") for message in messages]
    times_s = [field(one, "sec", "secs", default=0) + field(one, "nanosec", "nsecs", default=0) / 1e9 for one in stamps]
    return min(filter(None, times_s), default=None)  # 0 means that no stamp was set
