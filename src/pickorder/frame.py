"""One colour image with its aligned depth."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from pickorder.checks import FARTHEST_M, as_array, as_number, as_pose, read_only
from pickorder.errors import InputError
from pickorder.lens import Intrinsics, ray_grid
from pickorder.pixels import as_depth, as_rgb, has_reading

if TYPE_CHECKING:
    from PIL.Image import Image

__all__ = ["RGBD", "FrameCheck", "Intrinsics"]

_NEAREST_M = 0.02


@dataclass(frozen=True)
class FrameCheck:
    """What a frame's depth holds.

    Attributes:
        valid_share: The share of pixels with a reading.
        near, median, far: The 1st, 50th and 99th percentile of the readings, or None if there is none.
        unit: "m", or "(unit unknown)" when the three are the values as given.
    """

    width: int
    height: int
    valid_share: float
    near: float | None
    median: float | None
    far: float | None
    unit: str

    def __str__(self) -> str:
        text = f"{self.width}x{self.height}, depth on {self.valid_share:.0%} of pixels"
        if self.median is None:
            return text
        return f"{text}, from {self.near:.5g} to {self.far:.5g}, median {self.median:.5g} {self.unit}"


class RGBD:
    """One frame. It keeps read-only copies of its arrays, so the caller may reuse their buffers.

    Ranking needs only `rgb` and `depth`. Metric results (points, grasps, a 3D region) need the intrinsics and a unit.

    Args:
        rgb: (H, W, 3) uint8 in RGB order. Grey, RGBA, channels-first and float images are converted.
        depth: (H, W) distances along the optical axis, aligned to `rgb`. Zero, negative values, NaN, infinity and
            65535 all mean missing.
        intrinsics: The colour camera's `Intrinsics`, or its 3x3 matrix.
        depth_unit_m: Metres per unit of `depth`. Float depth is in metres by default; integer depth has no default.
        T_base_camera: The camera's pose in the robot's base frame, if known.
        time_s: When the frame was taken, if known.
    """

    def __init__(
        self,
        rgb: ArrayLike | Image,
        depth: ArrayLike | Image,
        intrinsics: Intrinsics | ArrayLike | None = None,
        depth_unit_m: float | None = None,
        T_base_camera: ArrayLike | None = None,
        time_s: float | None = None,
    ) -> None:
        self.depth = read_only(as_depth(depth))
        self.shape: tuple[int, int] = (self.depth.shape[0], self.depth.shape[1])
        self.rgb = read_only(as_rgb(rgb, self.shape))
        if intrinsics is not None:
            if not isinstance(intrinsics, Intrinsics):
                intrinsics = Intrinsics.from_matrix(as_array(intrinsics, "intrinsics, if not an Intrinsics,"))
            intrinsics.check_fits(self.shape[1], self.shape[0])
        self.intrinsics: Intrinsics | None = intrinsics
        self.depth_unit_m = None if depth_unit_m is None else as_number(depth_unit_m, "depth_unit_m")
        if self.depth_unit_m is not None and not 0 < self.depth_unit_m <= 1:
            raise InputError(f"depth_unit_m is metres per count, such as 0.001 for millimetres; got {depth_unit_m}")
        self.T_base_camera = None if T_base_camera is None else as_pose(T_base_camera, "T_base_camera")
        self.time_s = None if time_s is None else as_number(time_s, "time_s")

    @cached_property
    def valid(self) -> np.ndarray:
        """(H, W) bool: where depth has a reading."""
        return read_only(has_reading(self.depth))

    @cached_property
    def depth_m(self) -> np.ndarray:
        """(H, W) float32 depth in metres, 0 where missing."""
        unit_m = self._unit_m
        depth_m = np.where(self.valid, self.depth, 0).astype(np.float32, copy=False)
        depth_m *= unit_m
        return read_only(depth_m)

    @cached_property
    def points_m(self) -> np.ndarray:
        """(H, W, 3) float32 points in the camera frame (x right, y down, z forward), NaN where missing."""
        x, y = ray_grid(self.require_intrinsics(), self.shape)
        z = np.where(self.valid, self.depth_m, np.float32(np.nan))
        return read_only(np.stack([x * z, y * z, z], axis=-1))

    def points_at(self, rows: ArrayLike, cols: ArrayLike) -> np.ndarray:
        """`points_m[rows, cols]`, without computing the whole cloud."""
        at = np.asarray(rows), np.asarray(cols)
        x, y = (np.broadcast_to(part, self.shape)[at] for part in ray_grid(self.require_intrinsics(), self.shape))
        z = np.where(self.valid[at], self.depth[at], np.nan).astype(np.float32) * np.float32(self._unit_m)
        return np.stack([x * z, y * z, z], axis=-1)

    def require_intrinsics(self) -> Intrinsics:
        """The intrinsics, or an error that says how to give them."""
        if self.intrinsics is None:
            raise InputError("Metric results need the camera: pass intrinsics=Intrinsics(fx, fy, cx, cy), or --camera")
        return self.intrinsics

    def check(self) -> FrameCheck:
        """How much depth the frame has, and its range. Print it when a new camera gives poor results."""
        try:
            scale, unit = self._unit_m, "m"
        except InputError:
            scale, unit = 1.0, "(unit unknown)"
        readings = self._sample()
        near, median, far = (np.percentile(readings, (1, 50, 99)) * scale).tolist() if readings.size else [None] * 3
        share = int(np.count_nonzero(self.valid)) / self.valid.size
        return FrameCheck(self.shape[1], self.shape[0], share, near, median, far, unit)

    def _sample(self) -> np.ndarray:
        """Enough of the readings for their percentiles."""
        step = max(1, min(self.shape) // 60)
        readings = self.depth[::step, ::step][self.valid[::step, ::step]]
        return readings if readings.size >= 100 else self.depth[self.valid]

    @cached_property
    def _unit_m(self) -> float:
        if self.depth_unit_m is None and self.depth.dtype.kind != "f":
            raise InputError(
                "Metric results need the unit of integer depth, and cameras differ: pass depth_unit_m "
                "(--depth-unit-m), such as 0.001 for millimetres"
            )
        unit_m, readings = self.depth_unit_m or 1.0, self._sample()
        if readings.size and not _NEAREST_M <= (median := float(np.median(readings))) * unit_m <= FARTHEST_M:
            raise InputError(
                f"The median depth is {median:.5g}, which would be {median * unit_m:.5g} m. Set depth_unit_m "
                "(--depth-unit-m) to the depth's real unit: 0.001 for millimetres, 1 for metres"
            )
        return unit_m

    def __repr__(self) -> str:
        return f"<RGBD {self.check()}>"
