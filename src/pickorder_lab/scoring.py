"""How good a pick order is: each frame's figures, and their means with intervals clustered by arrangement."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, stats

from pickorder.definitions import MATCH_IOU

from .frames import UNCOVERED, LabelledFrame

Fractions = dict[str, tuple[float, float]]  # each figure's numerator and denominator in one frame


@dataclass(frozen=True)
class FrameScore:
    """One method on one frame. It holds no pixels, so a whole data set's scores fit in memory."""

    arrangement: str
    objects: int  # that can be seen
    figures: Fractions
    visibility: np.ndarray  # (M, 2): true and predicted, for the matched objects
    time_s: float | None


Scores = Mapping[str, Sequence[FrameScore]]  # by method


def overlaps(frame: LabelledFrame, masks: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Each mask's pixels on each label. Scoring needs no more of the masks, so one count serves every order of them."""
    bins = len(frame.amodal) + 1
    return np.reshape([np.bincount(frame.labels[mask], minlength=bins) for mask in masks], (-1, bins))


def match(frame: LabelledFrame, overlaps_px: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The IoU of each mask with each object, then the indices of the masks and of the objects that pair up."""
    sizes, shared = np.maximum(overlaps_px.sum(1, keepdims=True) + frame.area_px, 1), overlaps_px[:, 1:]
    iou = shared / (sizes - shared)
    found, true = optimize.linear_sum_assignment(shared / sizes, maximize=True)
    close = iou[found, true] >= MATCH_IOU
    return iou, found[close], true[close]


def score_frame(
    arrangement: str,
    frame: LabelledFrame,
    masks: Sequence[np.ndarray] | np.ndarray,
    visibility: ArrayLike | None = None,
    time_s: float | None = None,
) -> FrameScore:
    """Score boolean masks of the frame's size, given in pick order, and their visibilities if the method has any."""
    return score_overlaps(arrangement, frame, overlaps(frame, masks), visibility, time_s)


def score_overlaps(
    arrangement: str,
    frame: LabelledFrame,
    overlaps_px: np.ndarray,
    visibility: ArrayLike | None = None,
    time_s: float | None = None,
) -> FrameScore:
    objects, pairs = int(np.count_nonzero(frame.area_px)), np.empty((0, 2))
    if not objects:
        return FrameScore(arrangement, 0, {"empty_is_empty": (not len(overlaps_px), 1)}, pairs, time_s)
    iou, found, true = match(frame, overlaps_px)
    truth = frame.visibility[true]
    # A first choice that is a wall, a fragment or two objects merged is a miss.
    top = len(iou) > 0 and iou[0].max() >= MATCH_IOU and frame.visibility[iou[0].argmax()] >= UNCOVERED
    figures: Fractions = {"acc_top": (top, 1), "matched": (len(true), objects)}
    if visibility is not None and len(true):
        pairs = np.column_stack([truth, np.asarray(visibility)[found]])
        figures["mae"] = np.abs(np.diff(pairs)).mean(), 1
    if len(true) > 2 and np.ptp(truth) > 1 - UNCOVERED:
        figures["rho"] = stats.spearmanr(-found, truth).statistic, 1
    return FrameScore(arrangement, objects, figures, pairs, time_s)


def summarise(frames: Sequence[tuple[str, Fractions]], digits: int = 3) -> dict[str, list[float]]:
    """Each figure with a 95% interval from resampling whole arrangements."""
    groups = {name: k for k, name in enumerate(dict.fromkeys(name for name, _ in frames))}
    sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((len(groups), 2)))
    for name, figures in frames:
        for figure, fraction in figures.items():
            sums[figure][groups[name]] += fraction
    draws, summary = np.random.default_rng(0).integers(len(groups), size=(1000, len(groups))), {}
    for figure, parts in sums.items():
        over, under = parts[draws].sum(1).T
        if under.any():
            interval = np.percentile(over[under > 0] / under[under > 0], [2.5, 97.5])
            summary[figure] = np.round([np.divide(*parts.sum(0)), *interval], digits).tolist()
    return summary


def as_text(figure: Sequence[float] | None, digits: int = 3) -> str:
    return "{} [{}, {}]".format(*(f"{value:.{digits}f}" for value in figure)) if figure else "-"


def report(scores: Scores) -> dict[str, Any]:
    """Counts, each method's figures as [mean, low, high], and its median time. All methods saw the same frames."""
    counts = [score.objects for score in next(iter(scores.values()))]
    result: dict[str, Any] = {"frames": sum(map(bool, counts)), "empty_frames": counts.count(0)}
    result |= {"instances": sum(counts), "methods": {}, "latency_ms": {}}
    for method, frames in scores.items():
        full = summarise([(one.arrangement, one.figures) for one in frames if one.objects])
        result["methods"][method] = full | summarise(
            [(one.arrangement, one.figures) for one in frames if not one.objects]
        )
        if times_s := [one.time_s for one in frames if one.time_s is not None]:
            result["latency_ms"][method] = round(1000 * float(np.median(times_s)), 2)
    return result
