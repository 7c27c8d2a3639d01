"""What `rank_instances` asks of any model, and how the compact model answers with its two networks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pickorder.definitions import COVER_PROBABILITY
from pickorder.frame import RGBD
from pickorder.grouping import fragments, join, scraps
from pickorder.instance import Instance
from pickorder.masks import BoxXYXY, Patch
from pickorder.pooling import GIVEN, OBJECTS, PIECES, Graph, describe
from pickorder.tally import Evidence, Tally, tally
from pickorder.view import GRID_AREA_PX, View

GLANCE_AREA_PX = GRID_AREA_PX // 4
GLANCE_PROBABILITY = 0.2  # low, because what the glance misses may fall outside the close look
PILE_MARGIN = 0.06
THICK_PX = 6.5  # area over outline in the glance; thicker objects gain less from zooming than they lose in context
JOINS = 2

Runner = Callable[[dict[str, np.ndarray]], Sequence[np.ndarray]]


class Verdict(NamedTuple):
    """The head's answers. The last two are per pair (a, b): one object; b covers a. The rest are per region."""

    visibility: np.ndarray
    low: np.ndarray
    high: np.ndarray
    p_object: np.ndarray
    p_whole: np.ndarray
    p_uncovered: np.ndarray  # if it is whole
    p_liftable: np.ndarray
    p_same: np.ndarray
    p_covered: np.ndarray


class Assessment(NamedTuple):
    """A label image with what the head was told and what it answered."""

    labels: np.ndarray
    area_px: np.ndarray
    graph: Graph
    verdict: Verdict


class Detector(ABC):
    """Made by `load_model`. It keeps nothing between calls, so threads may share it."""

    @abstractmethod
    def find(self, rgbd: RGBD, focus_xyxy: BoxXYXY | None = None) -> tuple[dict[int, Instance], Assessment]:
        """Its own objects, by label. It may leave out those that are far from the focus."""

    @abstractmethod
    def assess(self, rgbd: RGBD, patches: Sequence[Patch]) -> Assessment:
        """The caller's objects, with label k + 1 for `patches[k]`."""


@dataclass(frozen=True)
class Model(Detector):
    """The compact model."""

    segmenter: Runner
    head: Runner

    def find(self, rgbd: RGBD, focus_xyxy: BoxXYXY | None = None) -> tuple[dict[int, Instance], Assessment]:
        if focus_xyxy is None and (close := self.close_view(rgbd)):
            instances, found = self._find_in(close)
            if instances:  # a glance is not enough to call a bin empty
                return instances, found
        return self._find_in(View(rgbd, focus_xyxy))

    def close_view(self, rgbd: RGBD) -> View | None:
        """A glance at half the resolution finds the objects, so that the network's pixels can be spent on them."""
        glance = View(rgbd, area_px=GLANCE_AREA_PX)
        on_object, edge = self.look(glance.inputs(rough=True)).maps[:2]
        if not (pile := glance.box_of(on_object > GLANCE_PROBABILITY)):
            return None
        inside = on_object > 0.5
        outline_px = np.diff(inside, axis=0).sum() + np.diff(inside, axis=1).sum() + edge[inside].sum()
        return View(rgbd, pile, PILE_MARGIN, zoom=THICK_PX * (outline_px + 1) / (inside.sum() + 1))

    def _find_in(self, view: View) -> tuple[dict[int, Instance], Assessment]:
        *_, found = self.rounds(self.look(view.inputs()))
        verdict, outlines = found.verdict, view.outlines(found.labels)
        covers = found.graph.ends[:, verdict.p_covered >= COVER_PROBABILITY]
        scrap = scraps(found.area_px, covers, verdict.p_whole, verdict.p_object)
        return {label: Instance(view.rgbd, box, crop) for label, box, crop in outlines if not scrap[label]}, found

    def assess(self, rgbd: RGBD, patches: Sequence[Patch]) -> Assessment:
        x0, y0, x1, y1 = zip(*(patch.box_xyxy for patch in patches), strict=True)
        view = View(rgbd, (min(x0), min(y0), max(x1), max(y1)))
        labels = view.paint(patches)
        return self.judge(labels, tally(self.look(view.inputs()), labels, len(patches)), GIVEN)

    def look(self, inputs: dict[str, np.ndarray]) -> Evidence:
        return Evidence(*self.segmenter(inputs))

    def judge(self, labels: np.ndarray, sums: Tally, kind: int) -> Assessment:
        graph = describe(sums, kind)
        return Assessment(labels, sums.area_px, graph, Verdict(*self.head(graph._asdict())))

    def rounds(self, evidence: Evidence) -> Iterator[Assessment]:
        """The pieces, then the objects after each joining. The second joins parts that the first has made whole."""
        labels = fragments(*evidence.maps[:2])
        sums = tally(evidence, labels, int(labels.max()))
        yield (found := self.judge(labels, sums, PIECES))
        for done in range(JOINS):
            cut = np.append(labels[[0, -1]], labels[:, [0, -1]])
            numbers = join(found.area_px, found.graph.ends, found.verdict.p_same, found.verdict.p_object, cut)
            if done and numbers.max() == len(numbers) - 1:
                return
            labels, sums = numbers.astype(np.int32).take(labels), sums.joined(numbers)
            yield (found := self.judge(labels, sums, OBJECTS))
