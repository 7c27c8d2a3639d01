"""Where to look for objects: a pixel box, a mask, or a box in space."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pickorder.checks import FARTHEST_M, as_array, as_mask, as_pose, read_only
from pickorder.errors import InputError
from pickorder.frame import RGBD
from pickorder.lens import Intrinsics, ray_grid


@dataclass(frozen=True, init=False, eq=False)
class Box:
    """A box in space, such as the inside of a bin.

    Attributes:
        T_camera_box: 4x4 pose of the box's centre in the camera frame.
        size_m: Its full lengths along its own x, y and z.
    """

    T_camera_box: np.ndarray
    size_m: np.ndarray

    def __init__(self, T_camera_box: ArrayLike, size_m: ArrayLike) -> None:
        size = as_array(size_m, "size_m").astype(np.float64)
        if size.shape != (3,) or not ((size > 0) & (size <= FARTHEST_M)).all():
            raise InputError(f"size_m must be three positive lengths in metres; got {size.tolist()!s:.100}")
        object.__setattr__(self, "T_camera_box", as_pose(T_camera_box, "T_camera_box"))
        object.__setattr__(self, "size_m", read_only(size))

    def contains(self, points_m: ArrayLike) -> np.ndarray:
        """Which of (..., 3) points in the camera frame are inside. A NaN point is not."""
        local = (np.asarray(points_m) - self.T_camera_box[:3, 3]) @ self.T_camera_box[:3, :3]
        return np.asarray((np.abs(local) <= self.size_m / 2).all(axis=-1))

    def _key(self) -> bytes:
        return self.T_camera_box.tobytes() + self.size_m.tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Box) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())


Region: TypeAlias = Box | ArrayLike


def region_mask(rgbd: RGBD, region: Region | None) -> np.ndarray:
    """(H, W) bool: the pixels in `region`, or all of them for None.

    A region is a pixel box (x0, y0, x1, y1) whose ends are exclusive, an (H, W) mask, or a `Box`. A pixel without
    depth is in a `Box` if its ray meets the box, because an object that the camera cannot measure may be there.
    """
    if region is None:
        return np.ones(rgbd.shape, bool)
    if isinstance(region, Box):
        enter_m, leave_m = _depth_span(region, rgbd.require_intrinsics(), rgbd.shape)
        depth_m = rgbd.depth_m
        return np.asarray((leave_m >= depth_m) & ((enter_m <= depth_m) | ~rgbd.valid))
    array = as_array(region, "region, if not a Box,")
    if array.ndim >= 2:
        return as_mask(array, rgbd.shape, "A region mask")
    if array.shape != (4,) or not np.isfinite(array).all() or (array[2:] <= array[:2]).any():
        raise InputError(f"A pixel box is (x0, y0, x1, y1) with x0 < x1 and y0 < y1; got {array.tolist()!s:.100}")
    if array.dtype.kind == "f" and array.min() >= 0 and array.max() <= 1:
        raise InputError(f"A pixel box is in pixels, not in shares of the image; got {array.tolist()}")
    x0, y0, x1, y1 = (max(0, round(value)) for value in array.tolist())
    mask = np.zeros(rgbd.shape, bool)
    mask[y0:y1, x0:x1] = True
    return mask


def seen_share(rgbd: RGBD, region: Region | None, inside: np.ndarray | None) -> float | None:
    """The share of the region, whose mask is `inside`, that has depth; None if it is out of view.

    A ray that goes right through a `Box` has seen it, and one that stops short of it has not.
    """
    seen = rgbd.valid
    if inside is None:
        return int(np.count_nonzero(seen)) / seen.size
    if isinstance(region, Box):
        enter_m, leave_m = _depth_span(region, rgbd.require_intrinsics(), rgbd.shape)
        inside, seen = leave_m > 0, seen & (rgbd.depth_m >= enter_m)
    count = int(np.count_nonzero(inside))
    return int(np.count_nonzero(inside & seen)) / count if count else None


@lru_cache(maxsize=2)  # a cell's bin and camera stay put, which leaves two comparisons a frame
def _depth_span(box: Box, intrinsics: Intrinsics, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The depths at which each pixel's ray enters and leaves the box. A ray that misses it leaves at -1."""
    x, y = ray_grid(intrinsics, shape)
    enter_m, leave_m = np.zeros(shape, np.float32), np.full(shape, np.inf, np.float32)
    for axis, length_m in zip(box.T_camera_box[:3, :3].T.tolist(), box.size_m.tolist(), strict=True):
        centre_m = float(box.T_camera_box[:3, 3] @ axis)
        slope = axis[0] * x + (axis[1] * y + axis[2])
        slope[np.abs(slope) < 1e-12] = 1e-12
        first_m, second_m = (centre_m - length_m / 2) / slope, (centre_m + length_m / 2) / slope
        np.maximum(enter_m, np.minimum(first_m, second_m), out=enter_m)
        np.minimum(leave_m, np.maximum(first_m, second_m), out=leave_m)
    leave_m[leave_m <= enter_m] = -1
    return enter_m, leave_m
