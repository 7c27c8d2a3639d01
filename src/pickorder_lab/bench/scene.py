"""A frame to time on, at any size."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from pickorder import RGBD, Box, Intrinsics

Size = tuple[int, int]
SMALL, LARGE = (640, 480), (3840, 2160)


@dataclass(frozen=True)
class Scene:
    """A frame, with its true labels and its bin in the base frame if those are known."""

    rgbd: RGBD
    labels: np.ndarray | None = None
    bin: Box | None = None

    def frame(self, depth: np.ndarray | None = None) -> RGBD:
        """A new frame from the arrays, with nothing cached."""
        old = self.rgbd
        return RGBD(old.rgb, old.depth if depth is None else depth, old.intrinsics, old.depth_unit_m, old.T_base_camera)

    def resized(self, size: Size) -> Scene:
        """Stretched, so that every size shows the same objects on the same share of its pixels."""

        def nearest(image: np.ndarray) -> np.ndarray:
            return np.array(Image.fromarray(image).resize(size, Image.Resampling.NEAREST))

        old, (x, y) = self.rgbd, np.divide(size, self.rgbd.shape[::-1])
        if lens := old.intrinsics:
            lens = Intrinsics(lens.fx * x, lens.fy * y, (lens.cx + 0.5) * x - 0.5, (lens.cy + 0.5) * y - 0.5)
        new = RGBD(Image.fromarray(old.rgb).resize(size), nearest(old.depth), lens, old.depth_unit_m, old.T_base_camera)
        return replace(self, rgbd=new, labels=None if self.labels is None else nearest(self.labels))
