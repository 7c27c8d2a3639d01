"""One object in a frame, and the order in which objects that cover each other can be taken."""

from __future__ import annotations

from collections.abc import Collection, MutableMapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from pickorder.checks import read_only
from pickorder.frame import RGBD
from pickorder.masks import BoxXYXY, inner_pixel, window


@dataclass(eq=False, repr=False)
class Instance:
    """One object, in the pixels of the input frame.

    Attributes:
        rgbd: The frame that it was found in.
        box_xyxy: (x0, y0, x1, y1) around its visible pixels; the ends are exclusive.
        crop: Its mask within that box.
        visibility: Its visible area over the area that it would have with nothing in front of it.
        visibility_interval: (low, high), which holds the true visibility 90% of the time.
        confidence: The probability that the mask is one whole object.
        p_clear: The probability that it is one whole object and uncovered.
        p_liftable: The probability that it lifts without disturbing another.
        covered_by: The instances that lie over it.
        covered_from_outside: Whether an object that the region leaves out lies over it.
        cover_probability: For each neighbour that may lie over it, the probability that it does. It does not keep
            them alive: they stay for as long as the ranking does.
        source_id: Its row or label in the caller's `masks`, or None if the model found it.
        reason: In a few words, why it stands where it does in the order.
        rank: Its index in the ranking. Pictures and label images show `rank + 1`.
    """

    rgbd: RGBD
    box_xyxy: BoxXYXY
    crop: np.ndarray
    _: KW_ONLY
    visibility: float = 1.0
    visibility_interval: tuple[float, float] = (0.0, 1.0)
    confidence: float = 1.0
    p_clear: float = 1.0
    p_liftable: float = 1.0
    covered_by: list[Instance] = field(default_factory=list)
    covered_from_outside: bool = False
    # Neighbours name each other, and such a cycle would hold every frame in memory until a full garbage collection.
    cover_probability: MutableMapping[Instance, float] = field(default_factory=WeakKeyDictionary)
    source_id: int | None = None
    reason: str = ""
    rank: int = 0

    @cached_property
    def mask(self) -> np.ndarray:
        """(H, W) bool: its visible pixels."""
        mask = np.zeros(self.rgbd.shape, bool)
        mask[self.window] = self.crop
        return mask

    @property
    def is_covered(self) -> bool:
        """Whether any object lies over it, in the region or not."""
        return bool(self.covered_by) or self.covered_from_outside

    @property
    def window(self) -> tuple[slice, slice]:
        """The slices of its box: `image[instance.window][instance.crop]` is a fast `image[instance.mask]`."""
        return window(self.box_xyxy)

    @cached_property
    def area_px(self) -> int:
        """How many of its pixels are visible."""
        return int(np.count_nonzero(self.crop))

    @cached_property
    def depth_share(self) -> float:
        """The share of its pixels that have depth. It is low for clear, shiny and black objects."""
        return int(np.count_nonzero(self.rgbd.valid[self.window] & self.crop)) / max(self.area_px, 1)

    @cached_property
    def cut_by_border(self) -> bool:
        """Whether it reaches the edge of the image, so that a part of it may be out of view."""
        x0, y0, x1, y1 = self.box_xyxy
        return bool(x0 == 0 or y0 == 0 or y1 == self.rgbd.shape[0] or x1 == self.rgbd.shape[1])

    @cached_property
    def points_m(self) -> np.ndarray:
        """(N, 3) points in the camera frame, one for each of its pixels that has depth, row by row."""
        rows, cols = np.nonzero(self.crop & self.rgbd.valid[self.window])
        return read_only(self.rgbd.points_at(rows + self.box_xyxy[1], cols + self.box_xyxy[0]))

    @cached_property
    def pixel_xy(self) -> tuple[int, int]:
        """A pixel well inside it, even if it is a ring, and one with depth if it has any."""
        measured = self.crop & self.rgbd.valid[self.window]
        return inner_pixel(self.box_xyxy, measured if measured.any() else self.crop)

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, without the mask. Other instances are given by their rank."""
        shares = "visibility", "confidence", "p_clear", "p_liftable", "depth_share"
        covers = sorted((other.rank, p) for other, p in self.cover_probability.items())
        return {
            "rank": self.rank,
            "source_id": self.source_id,
            "box_xyxy": [int(side) for side in self.box_xyxy],
            "pixel_xy": list(self.pixel_xy),
            "area_px": self.area_px,
            **{name: round(float(getattr(self, name)), 4) for name in shares},
            "visibility_interval": [round(float(end), 4) for end in self.visibility_interval],
            "cut_by_border": bool(self.cut_by_border),
            "covered_by": sorted(other.rank for other in self.covered_by),
            "covered_from_outside": self.covered_from_outside,
            "cover_probability": [{"rank": rank, "p": round(float(p), 4)} for rank, p in covers],
            "reason": self.reason,
        }

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"cover_probability": dict(self.cover_probability)}

    def __repr__(self) -> str:
        return (
            f"Instance(rank={self.rank}, visibility={self.visibility:.2f}, box_xyxy={self.box_xyxy}, "
            f"covered_by={sorted(other.rank for other in self.covered_by)})"
        )


def pile_on(instance: Instance, among: Collection[Instance]) -> set[Instance]:
    """The instance, those of `among` that cover it, those that cover them, and so on."""
    found, unvisited = {instance}, [instance]
    while unvisited:
        new = [other for other in unvisited.pop().covered_by if other in among and other not in found]
        found.update(new)
        unvisited += new
    return found


def removal_order(preferred: Sequence[Instance]) -> list[Instance]:
    """The same instances, each after those of them that cover it, and otherwise in the order given.

    Where some cover each other in a cycle and nothing else covers them, the most visible goes first.
    """
    left = dict.fromkeys(preferred)
    order = []
    while left:
        free = next((instance for instance in left if left.keys().isdisjoint(instance.covered_by)), None)
        if free is None:
            # The smallest pile is a cycle with nothing on top of it.
            cycle = min((pile_on(instance, left) for instance in left), key=len)
            free = max((instance for instance in left if instance in cycle), key=lambda one: one.visibility)
        order.append(free)
        del left[free]
    return order
