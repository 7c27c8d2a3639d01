"""The bin as the loop sees it: a region, walls, and a floor that must be seen bare before the bin counts as empty."""

from __future__ import annotations

import numpy as np

from pickorder.cloud import pixels_of
from pickorder.errors import InputError
from pickorder.frame import RGBD
from pickorder.loop.types import Stop, StopReason
from pickorder.poses import HALF_TURN, transform
from pickorder.ranking import Instance, Ranking
from pickorder.region import Box

_WALL_M = 0.03
_HEAP_M = 0.15  # how far above the rim a pile may reach
_SLACK_M = 0.01  # for depth noise and calibration error
_CORNER_M = 0.03  # how far a tote's rounded corner may reach along its walls


def camera_pose(frame: RGBD) -> np.ndarray:
    if frame.T_base_camera is None:
        raise InputError("clear_bin needs each frame's pose: have the camera pass RGBD(..., T_base_camera=...)")
    return frame.T_base_camera


def top_m(T_base_box: np.ndarray, size_m: np.ndarray) -> float:
    """The height of a box's highest corner."""
    return float(T_base_box[2, 3] + np.abs(T_base_box[2, :3]) @ size_m / 2)


def base_points(instance: Instance, most: int = 200) -> np.ndarray:
    """An even sample of the instance's points, in the base frame."""
    points_m = instance.points_m
    return transform(camera_pose(instance.rgbd), points_m[:: len(points_m) // most + 1])


class Bin:
    """The inside of a bin, from a `Box` that is posed in the base frame with its z across the floor."""

    def __init__(self, box: Box, smallest_object_m: float) -> None:
        if not isinstance(box, Box):
            raise InputError("clear_bin's region must be the inside of the bin, as Box(T_base_bin, size_m)")
        if abs(box.T_camera_box[2, 2]) < 0.7:
            raise InputError("The z axis of the bin's box must be within 45 degrees of the base's vertical")
        if not 0.004 <= smallest_object_m <= box.size_m[:2].min() / 2:
            raise InputError(f"smallest_object_m must be from 0.004 to half the bin's width; got {smallest_object_m}")
        upright = np.eye(4) if box.T_camera_box[2, 2] > 0 else np.diag([1.0, -1.0, -1.0, 1.0])
        self.T_base_bin, self.size_m, self.smallest_object_m = box.T_camera_box @ upright, box.size_m, smallest_object_m

    def region(self, frame: RGBD) -> Box:
        """Where objects can be, in the camera frame."""
        half = self.size_m / 2
        return self._box(frame, -half - (0, 0, _SLACK_M), half + (0, 0, _HEAP_M))

    def obstacles(self, frame: RGBD) -> list[Box]:
        """Four walls and the floor, in the camera frame."""
        slabs = []
        for axis, side in (0, -1), (0, 1), (1, -1), (1, 1), (2, -1):
            low, high = -self.size_m / 2 - _WALL_M, self.size_m / 2 + (_WALL_M, _WALL_M, 0)
            (low if side > 0 else high)[axis] = side * self.size_m[axis] / 2
            slabs.append(self._box(frame, low, high))
        return slabs

    def pile_top_m(self, ranking: Ranking) -> float:
        rim_m = top_m(self.T_base_bin, self.size_m)
        tops_m = [np.percentile(base_points(one)[:, 2], 98) for one in ranking if len(one.points_m)]
        return float(max([rim_m, *tops_m]))

    def misplaced(self, frame: RGBD) -> str | None:
        """How the frame contradicts the calibration and the bin's pose, if it does."""
        floor_m = transform(self.T_base_bin, self._grid(self.size_m[:2].min() / 20, 0.0))
        T_camera_base = np.linalg.inv(camera_pose(frame))
        in_view, beyond_m = _probe(frame, transform(T_camera_base, floor_m))
        if in_view.mean() < 0.25:
            problem = "by the calibration, the bin is outside the camera's view"
            if _probe(frame, transform(T_camera_base @ HALF_TURN, floor_m))[0].mean() > 0.5:
                problem += (
                    ". It would be in view with the calibration turned 180 degrees about the base's z axis, "
                    "which is how a UR's base frame differs from ROS's base_link"
                )
            return problem
        below = beyond_m > 3 * _SLACK_M
        if below.sum() > 0.5 * in_view.sum():
            return (
                f"the camera sees {np.median(beyond_m[below]) * 1000:.0f} mm past the bin's floor: "
                "the bin has moved, or the calibration or the depth unit is wrong"
            )
        return None

    def verdict(self, frame: RGBD) -> Stop:
        """What to conclude from a frame in which no object was found."""
        from scipy import ndimage

        # A layer of probes floats over the floor. Wherever the camera sees past them, no object lies.
        spacing_m, height_m = self.smallest_object_m / 5, self.smallest_object_m / 2
        probes_m = transform(self._T_camera_bin(frame), self._grid(spacing_m, height_m))
        _, beyond_m = _probe(frame, probes_m)
        blocked = ~(beyond_m > 0)
        unproven = ndimage.binary_opening(blocked & ~_rounded_corners(blocked, spacing_m), np.ones((4, 4), bool))
        if not unproven.any():
            return Stop(StopReason.EMPTY, "the whole floor of the bin is in view and bare")
        patches, _ = ndimage.label(unproven)
        patch = patches == np.bincount(patches[unproven]).argmax()
        x, y, _ = transform(camera_pose(frame), probes_m[patch]).mean(0)
        where = f"{patch.sum() * spacing_m**2 * 1e4:.0f} cm2 of the floor around ({x:.3f}, {y:.3f}) m"
        seen_m = transform(
            np.linalg.inv(self._T_camera_bin(frame)),
            probes_m[patch] * (1 + beyond_m[patch] / probes_m[patch, 2])[:, None],
        )
        inside = (np.abs(seen_m) < self.size_m / 2 - (_SLACK_M / 2, _SLACK_M / 2, 0)).all(-1)
        if inside.mean() > 0.5:
            return Stop(StopReason.NOTHING_GRASPABLE, f"something lies on {where}, but no object was found there")
        return Stop(StopReason.CANNOT_SEE, f"{where} is hidden, out of view or without depth; an object may be there")

    def _T_camera_bin(self, frame: RGBD) -> np.ndarray:
        return np.linalg.inv(camera_pose(frame)) @ self.T_base_bin

    def _box(self, frame: RGBD, low_m: np.ndarray, high_m: np.ndarray) -> Box:
        T_bin_box = np.eye(4)
        T_bin_box[:3, 3] = (low_m + high_m) / 2
        return Box(self._T_camera_bin(frame) @ T_bin_box, high_m - low_m)

    def _grid(self, spacing_m: float, height_m: float) -> np.ndarray:
        """(rows, columns, 3) points over the floor, in the bin's frame."""
        x, y = (np.arange(spacing_m / 2, side, spacing_m) - side / 2 for side in self.size_m[:2])
        return np.stack(np.broadcast_arrays(x[None], y[:, None], height_m - self.size_m[2] / 2), axis=-1)


def _rounded_corners(blocked: np.ndarray, spacing_m: float) -> np.ndarray:
    """What blocks all four corners of the floor alike is the bin itself."""
    ends = [np.minimum(np.arange(count), np.arange(count)[::-1]) * spacing_m < _CORNER_M for count in blocked.shape]
    return blocked & blocked[::-1] & blocked[:, ::-1] & blocked[::-1, ::-1] & ends[0][:, None] & ends[1]


def _probe(frame: RGBD, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether each point is in view, and how far beyond it the measured surface lies (NaN if unmeasured)."""
    rows, cols, in_view = pixels_of(frame, points_m)
    return in_view, np.where(in_view & frame.valid[rows, cols], frame.depth_m[rows, cols] - points_m[..., 2], np.nan)
