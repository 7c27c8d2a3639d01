"""The scene's points, thinned and kept in tiles, to find quickly those inside a solid at many poses."""

from __future__ import annotations

import numpy as np

from pickorder.frame import RGBD
from pickorder.instance import Instance
from pickorder.solids import Solid

_SPACING_M = 0.003
_TILE = 8  # samples along a tile's side


def pixels_of(rgbd: RGBD, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Row and column of each (..., 3) point, clipped to the image, and whether the camera has it in view."""
    height, width = rgbd.shape
    pixels = np.fmax(np.rint(rgbd.require_intrinsics().project(points_m)), -1)  # NaN, behind the camera, becomes -1
    cols, rows = pixels[..., 0], pixels[..., 1]
    in_view = (rows >= 0) & (rows < height) & (cols >= 0) & (cols < width)
    return rows.clip(0, height - 1).astype(np.intp), cols.clip(0, width - 1).astype(np.intp), in_view


def is_on(instance: Instance, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """`instance.mask[rows, cols]`, without making the full-size mask."""
    x0, y0, x1, y1 = instance.box_xyxy
    in_box = (rows >= y0) & (rows < y1) & (cols >= x0) & (cols < x1)
    return in_box & instance.crop[(rows - y0) * in_box, (cols - x0) * in_box]


class Cloud:
    """A frame's points about 3 mm apart at `distance_m`, seen from (N, 4, 4) grasp poses."""

    def __init__(self, rgbd: RGBD, poses: np.ndarray, distance_m: float) -> None:
        height, width = rgbd.shape
        step = max(2, round(_SPACING_M * rgbd.require_intrinsics().fx / distance_m))
        i, j = (np.arange(-(-side // (step * _TILE)) * _TILE, dtype=np.int32) for side in (height, width))
        # A sheared grid visits every row and column, so that no thin wall or wire can lie between its samples.
        rows = np.minimum(i[:, None] * step + j % step, height - 1)
        cols = np.minimum(j * step + i[:, None] % step, width - 1)
        rows, cols = (
            a.reshape(len(i) // _TILE, _TILE, -1, _TILE).swapaxes(1, 2).reshape(-1, _TILE**2) for a in (rows, cols)
        )
        points_m = np.ascontiguousarray(rgbd.points_at(rows, cols).swapaxes(1, 2), np.float32)
        low_m, high_m = np.fmin.reduce(points_m, 2), np.fmax.reduce(points_m, 2)  # NaN for an empty tile
        self._rows, self._cols, self._points_m = rows, cols, points_m
        self._rotations = np.ascontiguousarray(poses[:, :3, :3].swapaxes(1, 2), np.float32)
        self._origins_m = self._rotations @ poses[:, :3, 3:].astype(np.float32)
        axes = self._rotations.reshape(-1, 3)
        self._centres_m = (axes @ ((low_m + high_m) / 2).T).reshape(len(poses), 3, -1) - self._origins_m
        self._radii_m = (np.abs(axes) @ ((high_m - low_m) / 2).T).reshape(len(poses), 3, -1)

    def inside(self, solid: Solid, among: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each point in the solid at each pose where `among`: the pose's index, the row, the column and the z."""
        half_x_m, offset_m = (
            np.broadcast_to(np.float32(size), among.shape)[:, None]
            for size in (solid.half_x_m, 0 if solid.offset_m is None else solid.offset_m)
        )
        middle_m, half_z_m = -(solid.back_m + solid.front_m) / 2, (solid.back_m - solid.front_m) / 2
        (x, y, z), (rx, ry, rz) = self._centres_m.swapaxes(0, 1), self._radii_m.swapaxes(0, 1)
        near = among[:, None] & (np.abs(y) - ry < solid.half_y_m) & (np.abs(z - middle_m) - rz < half_z_m)
        pose, tile = np.divmod(np.flatnonzero(near & (np.abs(np.abs(x) - offset_m) - rx < half_x_m)), x.shape[1])
        x, y, z = (self._rotations[pose] @ self._points_m[tile] - self._origins_m[pose]).swapaxes(0, 1)
        if solid.round:
            across = x * x + y * y < solid.half_y_m**2
        else:
            across = (np.abs(y) < solid.half_y_m) & (np.abs(np.abs(x) - offset_m[pose]) < half_x_m[pose])
        pair, sample = np.divmod(np.flatnonzero(across & (np.abs(z - middle_m) < half_z_m)), _TILE**2)
        return pose[pair], self._rows[tile[pair], sample], self._cols[tile[pair], sample], z[pair, sample]
