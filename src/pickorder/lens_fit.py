"""The lens that an organised point cloud was measured through, recovered from its points."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from pickorder.errors import InputError
from pickorder.lens import Intrinsics

_SAMPLES = 4000
_LEAST_POINTS = 20
_MOST_MISS = 0.003  # sideways, as a share of the depth; whole millimetres at 25 cm are off by 0.002
_FRAME_ADVICE = (
    "It must be in the camera's optical frame (x right, y down, z forward), with its rows and columns as measured. "
    "Undo any transform, or use the depth image"
)


def fit_intrinsics(x: np.ndarray, y: np.ndarray, z: np.ndarray, valid: np.ndarray) -> Intrinsics | None:
    """The simplest intrinsics that give back a cloud's (H, W) `x` and `y` from its `z`; None if it is all but empty."""
    height, width = valid.shape
    step = max(1, int((np.count_nonzero(valid) / _SAMPLES) ** 0.5))
    sampled = z[::step, ::step]
    behind = int(np.count_nonzero(sampled < 0))
    if behind > max(_LEAST_POINTS, int(np.count_nonzero(sampled > 0))):
        raise InputError(f"The cloud lies behind the camera. {_FRAME_ADVICE}")
    v, u = np.multiply(np.nonzero(valid[::step, ::step]), step)
    rays = np.stack([x[v, u], y[v, u], z[v, u]], axis=1) / z[v, u, None].astype(np.float64)
    finite = np.isfinite(rays).all(axis=1)
    rays, pixels = rays[finite], np.stack([u, v], axis=1)[finite]
    if len(rays) < _LEAST_POINTS or not np.ptp(pixels, axis=0).all():
        return None

    fits = []
    # Points in a small part of the image say nothing about its corners, where a free fit may then fold over.
    for terms, pinned in (0, None), (4, None), (5, None), (5, (width, height)):
        focal, centre, distortion = _fit(rays, pixels, terms, pinned)
        if (focal > 0).all():
            lens = Intrinsics(focal[0], focal[1], centre[0], centre[1], distortion, width, height)
            with suppress(InputError):
                lens.rays(*np.meshgrid(np.linspace(-1, width, 17), np.linspace(-1, height, 17)))
                fits.append((np.percentile(np.abs(lens.project(rays) - pixels) / focal, 99), lens))
    least_miss = min((miss for miss, _ in fits), default=np.inf)
    if least_miss > _MOST_MISS:
        raise InputError(f"The cloud's points do not lie on the rays of one camera. {_FRAME_ADVICE}")
    lens = next(lens for miss, lens in fits if miss <= 1.25 * least_miss + 1e-5)
    if not (-0.5 <= lens.cx <= width - 0.5 and -0.5 <= lens.cy <= height - 0.5):  # no `RGBD` takes such a lens
        raise InputError("The cloud is cropped to one side of the optical axis. Pass it whole, and rank with region=")
    return lens


def _fit(
    rays: np.ndarray, pixels: np.ndarray, terms: int, pinned: tuple[int, int] | None
) -> tuple[np.ndarray, np.ndarray, tuple[float, ...]]:
    """Focal lengths, centre and the first `terms` of (k1, k2, p1, p2, k3). Given either part, the other is linear.

    `pinned` is the size of an image whose farthest corner is to stay nearly unbent.
    """
    xy, x, y = rays[:, :2], rays[:, 0], rays[:, 1]
    r2 = x * x + y * y
    bends = np.stack(
        [
            np.stack([x * r2, x * r2**2, 2 * x * y, r2 + 2 * x * x, x * r2**3], axis=1),
            np.stack([y * r2, y * r2**2, r2 + 2 * y * y, 2 * x * y, y * r2**3], axis=1),
        ],
        axis=1,
    )[..., :terms]
    by_axis = [_solve(np.column_stack([xy[:, k], np.ones(len(xy)), bends[:, k]]), pixels[:, k])[:2] for k in (0, 1)]
    focal, centre = np.transpose(by_axis)
    if not terms or (focal <= 0).any():
        return focal, centre, ()
    matrix, target = bends.reshape(-1, terms), ((pixels - centre) / focal - xy).ravel()
    if pinned:
        far2 = np.square(np.maximum(centre, pinned - centre) / focal).sum()
        matrix, target = np.vstack([matrix, (far2, far2**2, 0, 0, far2**3)]), np.append(target, 0)
    return focal, centre, tuple(_solve(matrix, target))


def _solve(matrix: np.ndarray, target: np.ndarray) -> np.ndarray:
    return np.linalg.lstsq(matrix, target, rcond=None)[0]
