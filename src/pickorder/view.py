"""The part of a frame that the network sees, at the network's resolution, and the way back to input pixels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import scipy
from PIL import Image

from pickorder.frame import RGBD
from pickorder.masks import BoxXYXY, Patch, bounds, window

GRID_AREA_PX = 320 * 240
NOMINAL_FOCAL = 0.9  # in frame widths. Training covers 0.5 to 2, which is why ranking needs no intrinsics.
MARGIN = 0.12  # of the frame, kept around a focus so that objects across its edge stay whole
MAX_ZOOM = 2
_DEPTH_COUNTS = 4096  # to the median
_STEPS = 16, 15  # of interpolation, across and down; their product must fit in a byte


class View:
    """A window around `focus_xyxy` (by default, the whole frame), resampled to about `area_px` pixels.

    It is at least 1 / `zoom` of the frame across.
    """

    def __init__(
        self,
        rgbd: RGBD,
        focus_xyxy: BoxXYXY | None = None,
        margin: float = MARGIN,
        area_px: int = GRID_AREA_PX,
        zoom: float = MAX_ZOOM,
    ) -> None:
        size = np.array(rgbd.shape[::-1])
        low, high = np.reshape(focus_xyxy or (0, 0, *size), (2, 2))
        span = np.ceil(np.clip(high - low + 2 * margin * size, size / np.clip(zoom, 1, MAX_ZOOM), size)).astype(int)
        start = np.clip((low + high - span) // 2, 0, size - span)
        scale = min(np.sqrt(area_px / span.prod()), 1024 / span.max())
        grid = np.maximum(np.rint(span * scale / 16), 1).astype(int) * 16
        self.rgbd, self._start, self._step = rgbd, start, span / grid
        self.box_xyxy: BoxXYXY = (*start.tolist(), *(start + span).tolist())
        self.focal_px = NOMINAL_FOCAL * size.max() * scale
        self.cols, self.rows = (self._centres(axis, grid[axis]) for axis in (0, 1))
        self.shape = len(self.rows), len(self.cols)

    def _centres(self, axis: int, count: int) -> np.ndarray:
        start, end = self.box_xyxy[axis::2]
        return start + ((np.arange(count) + 0.5) * ((end - start) / count)).astype(int)

    def sample(self, image: np.ndarray) -> np.ndarray:
        """The nearest pixels, because depths and labels must not be blended across an edge."""
        return image.take(self.rows, -2).take(self.cols, -1)

    def _averaged_rgb(self) -> np.ndarray:
        rows, cols = window(self.box_xyxy)
        # Two rows for each of the grid's are enough, however many the frame has.
        part = self.rgbd.rgb[self._centres(1, 2 * len(self.rows)) if self._step[1] > 2 else rows, cols]
        picture = Image.fromarray(np.ascontiguousarray(part))
        return np.asarray(picture.resize(self.shape[::-1], Image.Resampling.BOX, reducing_gap=1))

    def inputs(self, rough: bool = False) -> dict[str, np.ndarray]:
        """The segmenter's arguments. Depth is divided by its median, which removes its unit.

        `rough` takes the nearest colours, which is quicker than their averages.
        """
        rgb = self.rgbd.rgb.take(self.rows, 0).take(self.cols, 1) if rough else self._averaged_rgb()
        valid = self.sample(self.rgbd.valid)
        depth = np.where(valid, self.sample(self.rgbd.depth), 0)
        readings = depth[valid]
        readings = np.sort(readings[:: 1 + len(readings) // 2000])
        typical = float(readings[len(readings) // 2]) if len(readings) else 1.0
        # An 8-bit network would magnify the rounding errors by which one unit's numbers differ from another's.
        counts = np.rint(np.minimum(depth.astype(float) / typical, 1e3) * _DEPTH_COUNTS).astype(np.float32)
        return {
            "rgb": rgb[None],
            "depth": counts[None, None] / _DEPTH_COUNTS,
            "focal_px": np.full((1, 1, 1, 1), self.focal_px, np.float32),
        }

    def box_of(self, mask: np.ndarray) -> BoxXYXY | None:
        """The box in input pixels around a mask on the grid."""
        if not (box := bounds(mask)):
            return None
        x0, y0, x1, y1 = np.rint(self._start + np.reshape(box, (2, 2)) * self._step).astype(int).ravel().tolist()
        return x0, y0, x1, y1

    def paint(self, patches: Sequence[Patch]) -> np.ndarray:
        """A label image on the grid, with k + 1 for `patches[k]`; later ones win."""
        labels = np.zeros(self.shape, np.int32)
        for label, ((x0, y0, x1, y1), crop, *_) in enumerate(patches, 1):
            rows, cols = slice(*self.rows.searchsorted((y0, y1))), slice(*self.cols.searchsorted((x0, x1)))
            np.copyto(labels[rows, cols], label, where=crop[self.rows[rows] - y0][:, self.cols[cols] - x0])
        return labels

    def _blend(self, axis: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[int]]:
        """For each input pixel, the padded grid's pixel before it and both weights; for each of those, the first."""
        at = (np.arange(self.box_xyxy[axis + 2] - self.box_xyxy[axis]) + 0.5) / self._step[axis] + 0.5
        before = at.astype(int)
        weight = np.rint((at - before) * _STEPS[axis]).astype(np.uint8)
        firsts = before.searchsorted(np.arange(self.shape[1 - axis] + 2)).tolist()
        return before, _STEPS[axis] - weight, weight, firsts

    def outlines(self, labels: np.ndarray) -> Iterator[tuple[int, BoxXYXY, np.ndarray]]:
        """Each label's box and cropped mask in input pixels, smoothed. They do not overlap; one may vanish."""
        padded = np.pad(labels, 1, "edge")
        (left, of_left, of_right, first_x), (top, of_top, of_bottom, first_y) = self._blend(0), self._blend(1)
        for label, found in enumerate(scipy.ndimage.find_objects(labels), 1):
            if found is None:
                continue
            rows, cols = found
            coarse = (padded[rows.start : rows.stop + 2, cols.start : cols.stop + 2] == label).view(np.uint8)
            xs, ys = (
                slice(first_x[cols.start], first_x[cols.stop + 1]),
                slice(first_y[rows.start], first_y[rows.stop + 1]),
            )
            x, y = left[xs] - cols.start, top[ys] - rows.start
            wide = coarse.take(x, 1) * of_left[xs] + coarse.take(x + 1, 1) * of_right[xs]
            fine = wide.take(y, 0) * of_top[ys, None] + wide.take(y + 1, 0) * of_bottom[ys, None]
            mask = fine > _STEPS[0] * _STEPS[1] // 2
            if box := bounds(mask):
                x0, y0 = self.box_xyxy[0] + xs.start, self.box_xyxy[1] + ys.start
                yield label, (x0 + box[0], y0 + box[1], x0 + box[2], y0 + box[3]), mask[window(box)]
