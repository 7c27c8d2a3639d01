"""Keeping hold of which object is the target while the pile around it shifts."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pickorder.cloud import pixels_of
from pickorder.errors import InputError
from pickorder.frame import RGBD
from pickorder.loop.bin import camera_pose
from pickorder.loop.types import Pick, Stop, StopReason
from pickorder.poses import transform
from pickorder.ranking import Instance, Ranking

# A match costs 1 for each `_SHIFT_M` moved and for each `_COLOUR_CHANGE`. Above 1 it is no match.
_SHIFT_M = 0.10
_COLOUR_CHANGE = 0.35
_NUDGED = 0.4  # the most that the target's match costs when a neighbour was taken from beside it
_KNOCKED = 0.9  # and when that knocked it aside; costlier matches were mostly objects that had lain under it
_SURELY_ONE = 0.95  # the confidence below which a mask may hold a neighbour too
_DOUBT = 0.05  # another explanation within this cost makes the match a guess
_ANCHOR_M = 0.025  # how much of the surface around a named pixel stands for the target
_UNMOVED_M = 0.003
_REMEMBERED_LOOKS = 8


class _Surface(NamedTuple):
    """A sample of measured points."""

    points_m: np.ndarray  # in the base frame
    colours: np.ndarray

    @classmethod
    def of(cls, frame: RGBD, mask: np.ndarray, most: int) -> _Surface:
        rows, cols = np.nonzero(mask & frame.valid)
        rows, cols = rows[:: len(rows) // most + 1], cols[:: len(rows) // most + 1]
        return cls(transform(camera_pose(frame), frame.points_at(rows, cols)), _colours(frame.rgb[rows, cols]))

    def take(self, chosen: np.ndarray) -> _Surface:
        return _Surface(self.points_m[chosen], self.colours[chosen])

    def seen_in(self, ranking: Ranking) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each point: how far off the surface in that frame is, and its label and colour there."""
        frame = ranking.rgbd
        points_m = transform(np.linalg.inv(camera_pose(frame)), self.points_m)
        rows, cols, in_view = pixels_of(frame, points_m)
        gaps_m = np.where(in_view, np.abs(frame.depth_m[rows, cols] - points_m[:, 2]), np.inf)
        return gaps_m, ranking.labels[rows, cols], _colours(frame.rgb[rows, cols])

    def label_if_unmoved(self, ranking: Ranking) -> int | None:
        """The label that this very surface has, in the same place; 0 if it is there but on no object."""
        gaps_m, labels, colours = self.seen_in(ranking)
        if np.median(gaps_m) > _UNMOVED_M or np.mean(gaps_m < 2 * _UNMOVED_M) < 0.7:
            return None
        if np.median(np.linalg.norm(self.colours - colours, axis=1)) > _COLOUR_CHANGE / 2:
            return None
        votes = np.bincount(labels)
        votes[0] //= 3  # thin parts are mostly outline
        return int(votes.argmax())

    def match(self, other: _Surface) -> tuple[float, _Surface]:
        """The part of `other` that is nearest to this and most like it, and at what cost."""
        from scipy.spatial.distance import cdist

        unlike, shift_m = cdist(self.colours, other.colours) / _COLOUR_CHANGE, np.zeros(3)
        for _ in range(4):
            costs = unlike + cdist(self.points_m + shift_m, other.points_m) / _SHIFT_M
            nearest = costs.argmin(1)
            # The worst quarter is left out: it may be hidden now, or have been a neighbour's.
            cost = np.sort(costs.min(1))[: 1 + 3 * len(costs) // 4].mean() + np.linalg.norm(shift_m) / _SHIFT_M
            shift_m = (other.points_m[nearest] - self.points_m).mean(0)
        return float(cost), other.take(nearest)


def _colours(rgb: np.ndarray) -> np.ndarray:
    """Brightness counts for less than hue, because an uncovered object comes out of the shade."""
    total = (rgb + 8.0).sum(1, keepdims=True)
    return np.hstack([(rgb + 8.0) / total, 0.15 * np.log(total)])


class _Match(NamedTuple):
    cost: float
    surface: _Surface
    instance: Instance
    stayed: float  # the share of the instance that is other objects, where they were before


class TargetTracker:
    """The target is whichever instance has a patch of its surface, however the masks split or merge.

    Once the patch moves, it is looked for by place and colour, leaving out other objects' surfaces that stayed put.
    """

    def __init__(self, target: Instance | ArrayLike) -> None:
        self._named = target.mask if isinstance(target, Instance) else target
        self._patch: _Surface | None = None
        self._looks: deque[tuple[Ranking, Instance]] = deque(maxlen=_REMEMBERED_LOOKS)  # each with its target
        self._taken = self._doubtful = self._turned_up = self._dropped = False

    def find(self, ranking: Ranking) -> Instance | Stop:
        """The target, or that it is out or lost. After a loss, a further look is compared with the same frame."""
        found: Instance | Stop
        if self._patch is None:
            found = self._first(ranking)
        elif (label := self._patch.label_if_unmoved(ranking)) is not None:
            found = ranking[label - 1] if label else _lost("it lies where it did, but no object is found there")
            self._turned_up |= self._taken
        elif self._taken:
            found = self._after_taking(self._patch, ranking)
        else:
            found = self._follow(self._matches(self._patch, ranking, _NUDGED if self._dropped else 1.0))
        if isinstance(found, Instance):
            self._looks.append((ranking, found))
            self._taken = self._turned_up = self._dropped = False
        return found

    def note_dropped(self, instance: Instance) -> None:
        """A dropped target can land anywhere and shift others, so a loose match would be a guess."""
        self._dropped = instance is self._looks[-1][1]

    def note_removed(self, instance: Instance, pick: Pick) -> None:
        self._taken = instance is self._looks[-1][1]
        if self._taken and self._patch:
            # The mask may have merged the target with a neighbour. Did the tool hold something that seems to be one?
            held = _Surface.of(instance.rgbd, instance.mask, 1000)
            held = held.take(np.linalg.norm(held.points_m - pick.T_base_grasp[:3, 3], axis=1).argsort()[:30])
            unlike = np.linalg.norm(np.median(held.colours, 0) - np.median(self._patch.colours, 0)) > _COLOUR_CHANGE / 5
            seen_apart = any(_of_others(held, *look).mean() > 0.5 for look in self._looks)
            self._doubtful = bool(unlike) or seen_apart

    def _first(self, ranking: Ranking) -> Instance | Stop:
        try:
            found = ranking.at(self._named)
        except InputError as error:
            return _lost(str(error))
        frame, named = ranking.rgbd, np.asarray(self._named)
        if named.ndim == 1:
            x, y = named.round().astype(int)
            named = np.linalg.norm(frame.points_m - frame.points_m[y, x], axis=2) < _ANCHOR_M
        for mask in found.mask & (named != 0), found.mask:
            if (mask & frame.valid).any():
                self._patch = _Surface.of(frame, mask, 100)
                return found
        return _lost("there is no depth on it")

    def _after_taking(self, patch: _Surface, ranking: Ranking) -> Instance | Stop:
        suspect = self._doubtful or self._looks[-1][1].confidence < _SURELY_ONE
        matches = self._matches(patch, ranking, _KNOCKED) if suspect else []
        # It takes more to pick again than to withhold success, since a twin may have lain under the target.
        close = [match for match in matches if self._doubtful and match.cost < _NUDGED]
        # A later look that misses it undoes nothing.
        self._turned_up |= bool(close) or any(match.stayed < 0.1 for match in matches)
        if close:
            return self._follow(close)
        if self._turned_up:
            return _lost("what was taken may have been a neighbour, because something like the target has turned up")
        return Stop(StopReason.RETRIEVED, "the target was picked, and is no longer where it lay")

    def _matches(self, patch: _Surface, ranking: Ranking, most_cost: float) -> list[_Match]:
        """The cheapest first, among the instances that are not largely other objects which stayed put."""
        matches = []
        for instance in ranking:
            surface = _Surface.of(ranking.rgbd, instance.mask, 600)
            stayed = _of_others(surface, *self._looks[-1])
            if len(stayed) and stayed.mean() < 0.8:
                matches.append(_Match(*patch.match(surface.take(~stayed)), instance, stayed.mean()))
        return sorted((match for match in matches if match.cost < most_cost), key=lambda match: match.cost)

    def _follow(self, matches: list[_Match]) -> Instance | Stop:
        if not matches:
            return _lost("nothing near where the target lay looks like it: it is hidden, or was knocked away")
        best, *rivals = matches
        if rivals and rivals[0].cost - best.cost < _DOUBT:
            numbers = f"{best.instance.rank + 1} and {rivals[0].instance.rank + 1}"
            return _lost(f"the pile shifted, and objects {numbers} could each be the target")
        self._patch = best.surface
        return best.instance


def _of_others(surface: _Surface, ranking: Ranking, target: Instance) -> np.ndarray:
    """Which points were already there in an earlier look, on another object than its target."""
    gaps_m, labels, _ = surface.seen_in(ranking)
    return (gaps_m < 2 * _UNMOVED_M) & (labels != 0) & (labels != target.rank + 1)


def _lost(message: str) -> Stop:
    return Stop(StopReason.TARGET_LOST, message)
