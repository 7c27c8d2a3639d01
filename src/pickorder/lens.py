"""A camera's lens: from pixels to rays and back."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pickorder.checks import as_array, as_number, read_only
from pickorder.errors import InputError

# Real lenses are within 5%. Intrinsics for another common resolution, such as 640x480 for 848x480, are beyond this.
_MOST_OFF_CENTRE = 0.12
_LENS_MODELS = "none", "brown_conrady", "inverse_brown_conrady", "plumb_bob", "rational_polynomial"
_FISHEYE_MODELS = "equidistant", "fisheye", "kannala_brandt4", "ftheta"  # no pinholes, even with zero coefficients


@dataclass(frozen=True)
class Intrinsics:
    """The colour camera's lens, in pixels. The centre of the top left pixel is (0, 0).

    Attributes:
        distortion: In OpenCV's order, (k1, k2, p1, p2[, k3[, k4, k5, k6]]). Empty for a rectified image.
        width, height: The size of the image that these values are for, if known. Other sizes are then refused.
    """

    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    width: int | None = None
    height: int | None = None

    def __post_init__(self) -> None:
        values: dict[str, Any] = {name: as_number(getattr(self, name), name) for name in ("fx", "fy", "cx", "cy")}
        if min(values["fx"], values["fy"]) <= 0:
            raise InputError(f"fx and fy must be positive; got {self.fx} and {self.fy}")
        distortion = as_array(() if self.distortion is None else self.distortion, "distortion").ravel()
        distortion = distortion if distortion[8:].any() else distortion[:8]  # OpenCV pads its rational model to 14
        if distortion.any() and (len(distortion) not in (4, 5, 8) or not np.isfinite(distortion).all()):
            raise InputError(f"distortion must be (k1, k2, p1, p2[, k3[, k4, k5, k6]]); got {distortion.tolist()}")
        values["distortion"] = tuple(map(float, distortion)) if distortion.any() else ()
        if (self.width, self.height) != (None, None):
            for name in "width", "height":
                size = as_number(getattr(self, name), name)
                if size < 1 or not size.is_integer():
                    raise InputError(f"{name} must be a whole number of pixels; got {size}")
                values[name] = int(size)
        for name, value in values.items():
            object.__setattr__(self, name, value)

    @classmethod
    def from_matrix(
        cls, K: ArrayLike, distortion: Any = (), width: int | None = None, height: int | None = None
    ) -> Intrinsics:
        """From [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]."""
        K = as_array(K, "The camera matrix")
        if K.shape != (3, 3) or not np.allclose(K.ravel()[[1, 3, 6, 7, 8]], (0, 0, 0, 0, 1), atol=1e-3):
            raise InputError(f"A camera matrix is [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]; got {K.tolist()!s:.200}")
        fx, _, cx, _, fy, cy, *_ = K.ravel().tolist()
        return cls(fx, fy, cx, cy, distortion, width, height)

    @property
    def K(self) -> np.ndarray:
        """The 3x3 camera matrix."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def rays(self, u: ArrayLike, v: ArrayLike) -> np.ndarray:
        """(..., 3) rays through columns `u` and rows `v`, with z = 1, so that ray * depth is the point."""
        x, y = np.broadcast_arrays((np.asarray(u) - self.cx) / self.fx, (np.asarray(v) - self.cy) / self.fy)
        if self.distortion:
            x, y = self._unbend(x, y)
        return np.stack([x, y, np.ones_like(x)], axis=-1)

    def project(self, points_m: ArrayLike) -> np.ndarray:
        """(..., 2) pixels (u, v) of (..., 3) points in the camera frame; NaN for those not in front of it."""
        points = np.asarray(points_m, dtype=np.float64)
        z = np.where(points[..., 2] > 0, points[..., 2], np.nan)
        x, y = points[..., 0] / z, points[..., 1] / z
        if self.distortion:
            gain, shift_x, shift_y = self._bend(x, y)
            x, y = x * gain + shift_x, y * gain + shift_y
        return np.stack([x * self.fx + self.cx, y * self.fy + self.cy], axis=-1)

    def _bend(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The radial gain and the tangential shift at undistorted coordinates."""
        k1, k2, p1, p2, k3, k4, k5, k6 = (*self.distortion, 0, 0, 0, 0)[:8]
        r2 = x * x + y * y
        gain = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
        return gain, 2 * p1 * x * y + p2 * (r2 + 2 * x * x), p1 * (r2 + 2 * y * y) + 2 * p2 * x * y

    def _unbend(self, seen_x: np.ndarray, seen_y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Undistorted coordinates, by iteration, since the model has no closed inverse."""
        x, y = seen_x, seen_y
        with np.errstate(all="ignore"):
            for _ in range(100):
                gain, shift_x, shift_y = self._bend(x, y)
                last_x, last_y, x, y = x, y, (seen_x - shift_x) / gain, (seen_y - shift_y) / gain
                unsettled = (np.abs(x - last_x) + np.abs(y - last_y) > 2e-6) | (gain <= 0)
                if not unsettled.any():
                    return x, y
        raise InputError(
            f"The distortion {self.distortion} cannot be undone across the whole image. Check that it is in OpenCV's "
            "order, or rectify the images and give their intrinsics"
        )

    def check_fits(self, width: int, height: int) -> None:
        """Refuse an image size that these intrinsics cannot belong to."""
        advice = "Use the colour camera's intrinsics at this resolution"
        if self.width is not None and (self.width, self.height) != (width, height):
            raise InputError(f"The intrinsics are for {self.width}x{self.height}, not {width}x{height}. {advice}")
        off_centre = max(abs((self.cx + 0.5) / width - 0.5), abs((self.cy + 0.5) / height - 0.5))
        if off_centre > (0.5 if self.width else _MOST_OFF_CENTRE):
            raise InputError(
                f"The principal point ({self.cx:g}, {self.cy:g}) cannot belong to a {width}x{height} image. {advice}"
                + ("" if off_centre > 0.5 else ". If it really is off centre, state their width and height")
            )
        if min(self.fx / width, self.fy / height) < 0.1:
            raise InputError(f"fx and fy must be in pixels; got {self.fx:g} and {self.fy:g} for {width}x{height}")


def check_lens_model(model: Any, distortion: np.ndarray) -> None:
    """Refuse a lens model, as RealSense or ROS names it, whose coefficients are not those of `Intrinsics`."""
    name = str(model or "none").strip().lower().rpartition(".")[2].replace(" ", "_")
    if name in _FISHEYE_MODELS or (name not in _LENS_MODELS and distortion.any()):
        raise InputError(f"The lens model {model!r} is not supported. Rectify the images and give their intrinsics")


@lru_cache(maxsize=4)
def ray_grid(intrinsics: Intrinsics, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The x and y of every pixel's ray, as float32 arrays that broadcast to `shape`."""
    u, v = np.arange(shape[1], dtype=np.float32)[None], np.arange(shape[0], dtype=np.float32)[:, None]
    if intrinsics.distortion:
        x, y, _ = np.moveaxis(intrinsics.rays(u, v), -1, 0)
    else:
        x, y = intrinsics.rays(u, 0)[..., 0], intrinsics.rays(0, v)[..., 1]
    return read_only(x.astype(np.float32)), read_only(y.astype(np.float32))
