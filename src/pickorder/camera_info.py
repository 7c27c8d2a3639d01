"""ROS's CameraInfo, whether from a message, an echoed topic or camera_calibration's file."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from pickorder.checks import as_number
from pickorder.errors import InputError
from pickorder.lens import Intrinsics, check_lens_model

MATRIX_KEYS = "K", "k", "camera_matrix"
# Coefficients under a name that went unread would silently bend every point.
DISTORTION_KEYS = "distortion", "coeffs", "distortion_coefficients", "dist", "D", "d"
PROJECTION_KEYS = "P", "p", "projection_matrix"


def field(source: Any, *names: str, default: Any = None) -> Any:
    """The first of these that a mapping or a message has. ROS 1, ROS 2 and their files spell them differently."""
    values = (source.get(name) if isinstance(source, Mapping) else getattr(source, name, None) for name in names)
    return next((value for value in values if value is not None), default)


def numbers(source: Any, *names: str) -> np.ndarray:
    """That field as a flat array, which is empty if there is none. Files may hold it as {rows, cols, data}."""
    value = field(source, *names, default=())
    try:
        return np.array(value["data"] if isinstance(value, Mapping) else value, np.float64).ravel()
    except (KeyError, TypeError, ValueError):
        name = next(name for name in names if field(source, name) is not None)
        raise InputError(f"{name} must be a list of numbers, with decimal points; got {value!r:.100}") from None


def camera_info_intrinsics(info: Any, rectified: bool) -> Intrinsics:
    """The intrinsics of the raw or the rectified images, as they are after the region of interest and binning."""
    K, P = numbers(info, *MATRIX_KEYS), numbers(info, *PROJECTION_KEYS)
    if K.size != 9 or (rectified and P.size != 12):
        raise InputError(f"A CameraInfo has 9 numbers in K and 12 in P; this has {K.size} and {P.size}")
    matrix, distortion = P.reshape(3, 4)[:, :3] if rectified else K.reshape(3, 3), numbers(info, *DISTORTION_KEYS)
    if not matrix[0, 0]:
        raise InputError("The CameraInfo is that of a camera without a calibration: its focal length is 0")
    if not rectified:
        check_lens_model(field(info, "distortion_model"), distortion)
    lens = Intrinsics.from_matrix(matrix, () if rectified else distortion)

    roi = field(info, "roi")
    size = _pair(info, "width", "height") if field(info, "width") else _pair(info, "image_width", "image_height")
    start, span = _pair(roi, "x_offset", "y_offset"), _pair(roi, "width", "height")
    span = span if span.all() else size
    if rectified and distortion.any() and (span != size).any():
        raise InputError("Rectifying moves a CameraInfo's region of interest. Use the raw images, or the whole frame")
    binning = np.maximum(_pair(info, "binning_x", "binning_y"), 1)
    fx, fy = (lens.fx, lens.fy) / binning
    cx, cy = ((lens.cx, lens.cy) - start - (binning - 1) / 2) / binning  # a binned pixel's centre is among its parts'
    width, height = (span // binning).tolist() if span.all() else (None, None)
    return Intrinsics(fx, fy, cx, cy, lens.distortion, width, height)


def _pair(source: Any, *names: str) -> np.ndarray:
    return np.array([as_number(field(source, name, default=0), name) for name in names])
