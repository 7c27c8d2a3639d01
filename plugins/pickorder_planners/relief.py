"""The points on and around a target, thinned to a fixed budget."""

from __future__ import annotations

import numpy as np

from pickorder.cloud import is_on
from pickorder.frame import RGBD
from pickorder.ranking import Instance
from pickorder_planners.surface import best_of_each, frames, unit

_MOST_POINTS = 5000
_FINEST_M = 0.002
_FARTHEST_M = 0.35
_SEEDS = 20


class Relief:
    """The target's points and those within `margin_m` of it, at most `coarsest_m` apart if the image allows.

    Attributes:
        points_m: (N, 3) float32, relative to `centre_m`, the target's first.
        own_m: The target's alone.
        spacing_m: Their distance from each other.
    """

    def __init__(self, rgbd: RGBD, target: Instance, centre_m: np.ndarray, margin_m: float, coarsest_m: float) -> None:
        from scipy import ndimage

        intrinsics = rgbd.require_intrinsics()
        pixel_m = centre_m[2] / intrinsics.fx
        margin_px, (x0, y0, x1, y1) = round(margin_m / pixel_m), target.box_xyxy
        area_px = min(
            (x1 - x0 + 2 * margin_px) * (y1 - y0 + 2 * margin_px),
            target.area_px + 2 * margin_px * np.hypot(x1 - x0, y1 - y0) + 4 * margin_px**2,
        )
        step = max(round(_FINEST_M / pixel_m), int(np.ceil(np.sqrt(area_px / _MOST_POINTS))))
        step = max(1, min(step, int(coarsest_m / pixel_m)))
        self.spacing_m = step * pixel_m
        rows = np.arange(max(y0 - margin_px, 0), min(y1 + margin_px, rgbd.shape[0]), step)[:, None]
        cols = np.arange(max(x0 - margin_px, 0), min(x1 + margin_px, rgbd.shape[1]), step)
        own, depth_m = is_on(target, rows, cols), rgbd.points_at(rows, cols)[..., 2]

        # A hole in the depth is no gap for a finger: it takes the depth beside it, on its own side of the outline.
        measured = np.isfinite(depth_m)
        for side in (own, ~own):
            if (side & ~measured).any() and (side & measured).any():
                nearest = ndimage.distance_transform_edt(
                    ~(side & measured), return_distances=False, return_indices=True
                )
                depth_m = np.where(side, depth_m[tuple(nearest)], depth_m)
        points_m = intrinsics.rays(cols, rows) * depth_m[..., None] - centre_m
        # Stray far points, or a mask of a whole wall, would blow up the planner's maps.
        usable = np.linalg.norm(points_m, axis=-1) < min(0.1 + pixel_m * np.hypot(x1 - x0, y1 - y0), _FARTHEST_M)
        around = ndimage.distance_transform_edt(~own) * step <= margin_px
        self.points_m = np.concatenate([points_m[own & usable], points_m[around & ~own & usable]]).astype(np.float32)
        self.own_m = self.points_m[: np.count_nonzero(own & usable)]
        self._grid_m, self._own = points_m, own & usable & measured

    def faces(self) -> list[np.ndarray]:
        """The inward normals of the target's largest flat faces: none, one or two."""
        reach = max(1, round(0.006 / self.spacing_m))
        own, grid_m = np.pad(self._own, reach), self._grid_m
        rows, cols = np.nonzero(
            own[2 * reach :, reach:-reach]
            & own[: -2 * reach, reach:-reach]
            & own[reach:-reach, 2 * reach :]
            & own[reach:-reach, : -2 * reach]
        )
        rows, cols = rows[:: len(rows) // 300 + 1], cols[:: len(rows) // 300 + 1]
        normals = unit(
            np.cross(
                grid_m[rows, cols + reach] - grid_m[rows, cols - reach],
                grid_m[rows + reach, cols] - grid_m[rows - reach, cols],
            )
        )
        least = max(10, 0.2 * len(normals))
        faces: list[np.ndarray] = []
        while len(normals) >= least and len(faces) < 2:
            alike = normals @ normals.T > np.cos(np.radians(12))
            members = alike[alike.sum(1).argmax()]
            if members.sum() < least:
                break
            faces.append(unit(normals[members].mean(0)))
            normals = normals[normals @ faces[-1] < 0.5]
        return faces

    def seeds(self, down: np.ndarray) -> np.ndarray:
        """Indices of points to try a grasp at: the middle, and the highest of each part, which finds rims and bars."""
        x_m, y_m, z_m = (self.own_m @ frames(down)).T
        cell_m = max(0.01, self.spacing_m * np.sqrt(len(self.own_m) / _SEEDS) * 1.2)
        cells = np.rint(x_m / cell_m) * 1e4 + np.rint(y_m / cell_m)
        highest = best_of_each(cells, -z_m)
        highest = highest[np.argsort(np.hypot(x_m, y_m)[highest])][: 2 * _SEEDS]
        return np.append(highest, np.hypot(x_m, y_m).argmin())
