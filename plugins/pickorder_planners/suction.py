"""Suction grasps: smooth patches near the object's middle, where the cup's lip touches all round."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pickorder.cloud import pixels_of
from pickorder.errors import InputError
from pickorder.frame import RGBD
from pickorder.grasp import Grasp
from pickorder.gripper import PLAIN_CUP, Cup, Gripper, as_gripper
from pickorder.ranking import Instance
from pickorder_planners.surface import (
    best_approach,
    best_of_each,
    centre_of,
    circle,
    cone,
    frames,
    lever_m,
    poses,
    unit,
)

_LIP = circle(16)
_MOST_SPOTS = 500
_KEPT_SPOTS = 24
_LEAST_SEAL = 0.3  # in simulation, most spots below this leak
_LEAST_SCORE = 0.05
_NOISE_M = 0.001  # what smoothing leaves of a depth camera's noise at 1 m; it grows with distance
_LEAN_DEG = 12.0  # how far off the normal a cup still seats
_MOST_LEAN_DEG = 17.0  # and how far it may, when a face is too steep to be reached otherwise
_STEEPEST_VIEW = 0.3  # cosine; depth is unreliable on surfaces seen more nearly edge-on


class Suction:
    """Plans for a suction cup from depth alone. Scores run from 0 to 1."""

    sure_score = 0.45  # `clear_bin` puts off an object whose best grasp scores less

    def __init__(self, gripper: Gripper | str = PLAIN_CUP) -> None:
        cup = as_gripper(gripper)
        if not isinstance(cup, Cup):
            raise InputError("The suction planner needs a Cup. For jaws, use planner='antipodal'")
        self.gripper = cup

    def with_gripper(self, gripper: Gripper) -> Suction:
        return Suction(gripper)

    def plan(self, rgbd: RGBD, target: Instance) -> list[Grasp]:
        """Grasps on `target`, best first. `plan_grasps` checks them for collisions."""
        if not len(target.points_m):
            return []
        cup, radius_m, centre_m = self.gripper, self.gripper.diameter_m / 2, centre_of(target)
        skin = _Skin(rgbd, target, radius_m * rgbd.require_intrinsics().fx / centre_m[2], cup.compliance_m)
        spots_m = skin.spots_m()
        normals = unit(spots_m)
        for share in (0.5, 1.0):  # a small ring finds the slope, on which the real lip is then laid
            normals = skin.ring(spots_m, normals, share * radius_m).normals
        lip = skin.ring(spots_m, normals, radius_m)
        tolerance_m = cup.compliance_m + _NOISE_M * centre_m[2] ** 2
        # A step can pass for a slope on one ring, but a smaller ring then finds a steeper one.
        inner = skin.ring(spots_m, lip.normals, 0.5 * radius_m)
        uneven_m = inner.gap_m + 0.5 * radius_m * np.linalg.norm(inner.normals - lip.normals, axis=1)
        sealed = (lip.found == 1) & (inner.found == 1) & (np.maximum(lip.gap_m, uneven_m) < tolerance_m)
        sealed &= np.abs(lip.bulge_m) < cup.height_m / 4 + tolerance_m
        sealed &= (lip.normals * unit(spots_m)).sum(1) > _STEEPEST_VIEW
        spots_m, uneven_m, lip = spots_m[sealed], uneven_m[sealed], _Ring(*(values[sealed] for values in lip))

        outer, down = skin.ring(spots_m, lip.normals, 1.5 * radius_m), best_approach(rgbd, centre_m)
        seals = (
            np.exp(-((lip.gap_m / tolerance_m) ** 2) - 0.5 * (uneven_m / tolerance_m) ** 2)
            * np.exp(-0.5 * (lip.bulge_m / (2 * tolerance_m)) ** 2)
            # A seal that survives a few millimetres of calibration error is worth much more.
            * (0.4 + 0.6 * outer.found**2 * np.exp(-((outer.gap_m / (2.25 * tolerance_m)) ** 2)))
        )
        scores = np.where(seals > _LEAST_SEAL, seals, 0) / (1 + (lever_m(spots_m, centre_m, down) / 0.03) ** 2)
        # The wider ring has the less noisy normal, where it lies on the same face.
        steady = (outer.found == 1) & (outer.gap_m < tolerance_m)
        normals = np.where(steady[:, None], unit(lip.normals + 2 * outer.normals), lip.normals)
        cells = np.floor((spots_m - centre_m) / max(radius_m, 0.008) + 0.5) @ (1, 1e3, 1e6)
        kept = best_of_each(cells, scores * _upright(normals, down))
        kept = kept[scores[kept] > 0]
        # The best few, and a spread of the others in case those are all beside a wall.
        half = _KEPT_SPOTS // 2
        kept = np.concatenate([kept[:half], kept[half :: max(1, -(-(len(kept) - half) // half))]])
        return _leaning_grasps(spots_m[kept], normals[kept], scores[kept], down)


def _upright(approaches: np.ndarray, down: np.ndarray) -> np.ndarray:
    return (0.5 + 0.5 * approaches @ down) ** 4


def _leaning_grasps(spots_m: np.ndarray, normals: np.ndarray, scores: np.ndarray, down: np.ndarray) -> list[Grasp]:
    """Each spot along its normal, and at a lower score leaning, for when a wall is in the way or the face is steep."""
    leans = np.vstack([(0, 0, 1), cone(5, _LEAN_DEG), cone(1, _MOST_LEAN_DEG)])  # a cone starts towards `down`
    approaches = (leans @ frames(normals, down).swapaxes(1, 2)).reshape(-1, 3)
    scores = (scores[:, None] * (1, *[0.4] * 5, 0.25)).ravel() * _upright(approaches, down)
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > _LEAST_SCORE)]
    return Grasp.from_arrays(poses(frames(approaches), spots_m.repeat(len(leans), 0))[order], scores[order])


class _Ring(NamedTuple):
    """A circle laid on the surface around each spot."""

    found: np.ndarray  # the share of it that is on the object, on measured depth
    normals: np.ndarray  # of the plane that fits it, pointing into the object
    gap_m: np.ndarray  # its largest distance from that plane
    bulge_m: np.ndarray  # how far the spot stands out of that plane


class _Skin:
    """The target's surface, smoothed over about a quarter of the cup's width."""

    def __init__(self, rgbd: RGBD, target: Instance, radius_px: float, compliance_m: float) -> None:
        self._rgbd, self._radius_px, self._corner = rgbd, radius_px, target.box_xyxy[:2]
        self._measured = target.crop & rgbd.valid[target.window]
        reach = max(1, round(radius_px / 4))
        depth_m = np.zeros(target.crop.shape, np.float32)
        depth_m[self._measured] = target.points_m[:, 2]  # `rgbd.depth_m` would convert the whole frame
        counts = _box_sums(self._measured, reach)
        smooth_m, area_px = _box_sums(depth_m, reach) / np.maximum(counts, 1), (2 * reach + 1) ** 2
        # Smoothing would turn a step into a ramp, so where it changed much more than the noise explains is left out.
        change_m = np.where(self._measured, np.abs(smooth_m - depth_m), 0)
        broken = change_m > max(compliance_m, 5 * float(np.median(change_m[self._measured])))
        self._usable = target.crop & (counts > 0.5 * area_px) & (_box_sums(broken, reach) < 0.15 * area_px)
        self._depth_m = np.where(self._usable, smooth_m, np.nan)

    def _points_m(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        rays = self._rgbd.require_intrinsics().rays(cols + self._corner[0], rows + self._corner[1])
        return rays * self._depth_m[rows, cols, None]

    def spots_m(self) -> np.ndarray:
        """Evenly spread points with room for the cup around them."""
        reach = max(1, int(0.45 * self._radius_px))
        roomy = self._measured & self._usable & (_box_sums(self._usable, reach) > (2 * reach + 1) ** 2 - 0.5)
        step = max(1, round(self._radius_px / 5), int(np.ceil(np.sqrt(roomy.sum() / _MOST_SPOTS))))
        rows, cols = np.nonzero(roomy[::step, ::step])
        return self._points_m(rows * step, cols * step)

    def ring(self, spots_m: np.ndarray, normals: np.ndarray, radius_m: float) -> _Ring:
        rotations = frames(normals)
        rows, cols, in_view = pixels_of(self._rgbd, spots_m[:, None] + radius_m * _LIP @ rotations.swapaxes(1, 2))
        rows, cols, (height, width) = rows - self._corner[1], cols - self._corner[0], self._usable.shape
        in_view &= (rows >= 0) & (rows < height) & (cols >= 0) & (cols < width)
        local_m = (self._points_m(rows * in_view, cols * in_view) - spots_m[:, None]) @ rotations
        found = in_view & np.isfinite(local_m[..., 2])
        local_m = np.where(found[..., None], local_m, radius_m * _LIP) / radius_m
        terms = local_m.copy()
        terms[..., 2] = 1
        # Least squares for z = a x + b y + c.
        plane = np.linalg.solve(
            terms.swapaxes(1, 2) @ terms + 1e-9 * np.eye(3), terms.swapaxes(1, 2) @ local_m[..., 2:]
        )
        gap_m = radius_m * np.abs(terms @ plane - local_m[..., 2:]).max((1, 2))
        tilted = unit((rotations @ (plane * ((-1,), (-1,), (0,)) + ((0,), (0,), (1,))))[..., 0])
        return _Ring(found.mean(1), tilted, gap_m, radius_m * plane[:, 2, 0])


def _box_sums(image: np.ndarray, reach: int) -> np.ndarray:
    """Sums over a square of side 2 reach + 1, with zeros outside the image."""
    size = 2 * reach + 1
    totals: np.ndarray = np.pad(image, (reach + 1, reach)).astype(np.int32 if image.dtype == bool else np.float64)
    for above, row in pairwise(totals):  # on a large image, several times faster than cumsum(0)
        row += above
    totals = (totals[size:] - totals[:-size]).cumsum(1, totals.dtype)
    return totals[:, size:] - totals[:, :-size]
