"""From pixels to objects: cut the foreground at every likely edge, then join the pieces that the head says are one."""

from __future__ import annotations

import numpy as np
import scipy
from numpy.typing import ArrayLike

from pickorder.masks import bounds, window

EDGE = 0.05  # low, because the head can undo a needless cut but not a missed one
SMALLEST_SEED_PX = 3
SMALLEST_OBJECT_PX = 12
AMONG_OBJECTS = 0.15  # the probability of being an object that is enough for what lies apart from others
SCRAP_WHOLE, SCRAP_OBJECT, SCRAP_PX = 0.05, 0.8, 100
_FLOOD_LEVELS = (0.2, 0.35, 0.5, 0.7, 2, 2, 2)


def fragments(on_object: np.ndarray, edge: np.ndarray) -> np.ndarray:
    """A label image of pieces, each most likely within one object. The arguments are probabilities."""
    pieces, inside = np.zeros(on_object.shape, np.int32), on_object > 0.5
    if box := bounds(inside):
        at = window(box)
        pieces[at] = _flooded(np.pad(inside[at], 1), np.pad(edge[at], 1))[1:-1, 1:-1]
    return pieces


def _flooded(inside: np.ndarray, edge: np.ndarray) -> np.ndarray:
    labels, count = scipy.ndimage.label(inside & (edge < EDGE))
    flat, height = labels.ravel(), edge.ravel()
    pixels = np.flatnonzero(inside)
    seeds = flat[pixels]
    large = np.bincount(seeds, minlength=count + 1) >= SMALLEST_SEED_PX
    large[0] = False
    flat[pixels] = seeds = (large.cumsum() * large)[seeds]

    # Flood the edges from both sides, low ground first, so that pieces meet on the ridge.
    left, around = pixels[seeds == 0], np.array([[-1], [1], [-labels.shape[1]], [labels.shape[1]]])
    for level in _FLOOD_LEVELS:
        low = left[height[left] < level]
        neighbours = low + around
        lowest = (height[neighbours] + (flat[neighbours] == 0)).argmin(0)
        flat[low] = flat[low + around[lowest, 0]]
        left = left[flat[left] == 0]
    if len(left):  # thin things that are all edge
        rest = np.zeros(labels.shape, bool)
        rest.ravel()[left] = True
        flat[left] = scipy.ndimage.label(rest)[0].ravel()[left] + large.sum()
    return labels


def join(area_px: np.ndarray, ends: np.ndarray, p_same: np.ndarray, p_object: np.ndarray, cut: ArrayLike) -> np.ndarray:
    """The object number, from 1, of each piece; 0 for what is not an object. Index 0 is the background.

    Groups join, surest first, for as long as the evidence between them adds up in favour. Large pieces weigh more,
    so a sliver cannot bridge two objects. `cut` lists the pieces that reach the border of the view.
    """
    p_same = p_same.clip(1e-4, 1 - 1e-4)
    weights = np.log(p_same / (1 - p_same)) * np.sqrt(area_px[ends].min(0))
    links: list[dict[int, float]] = [{} for _ in area_px]
    for a, b, weight in zip(*ends.tolist(), weights.tolist(), strict=True):
        if a and b:
            links[a][b] = weight
    group = np.arange(len(area_px))
    likely = np.flatnonzero((p_same > 0.5) & (ends[0] < ends[1]))
    for pair in ends.T[likely[np.argsort(-p_same[likely], kind="stable")]]:
        a, b = group[pair].tolist()
        if links[a].get(b, 0) <= 0:
            continue
        del links[a][b], links[b][a]
        for other, weight in links[b].items():
            del links[other][b]
            links[a][other] = links[other][a] = links[a].get(other, 0) + weight
        group[group == b] = a
    total_px, object_px = (np.bincount(group, amounts, len(group)) for amounts in (area_px, area_px * p_object))
    p_group = (total_px >= SMALLEST_OBJECT_PX) * object_px / np.maximum(total_px, 1)
    p_group[0] = 0
    # The head sees only neighbours, so it doubts an outlying object as much as a phantom in an empty scene.
    least = np.full(len(group), AMONG_OBJECTS if p_group.max() > 0.5 else 0.5)
    least[group.take(np.asarray(cut, int))] = 0.5  # robots and walls come in from outside
    least[group[ends[0]][p_group[group[ends[1]]] > 0.5]] = 0.5  # beside an object, it has seen enough
    kept = p_group > least
    return (kept.cumsum() * kept)[group]


def scraps(area_px: np.ndarray, covers: np.ndarray, p_whole: np.ndarray, p_object: np.ndarray) -> np.ndarray:
    """Which regions are no use to a picker: surely not whole, tiny or perhaps the bin, and not part of a pile.

    `covers` is (2, n): regions, and what covers each. Index 0 is the background.
    """
    scrap = (p_whole < SCRAP_WHOLE) & ((area_px < SCRAP_PX) | (p_object < SCRAP_OBJECT))
    scrap[0] = True
    under, over = covers[:, covers.all(0)]
    scrap[under[~scrap[over] & (p_object[under] >= SCRAP_OBJECT)]] = False  # all that shows of a buried object
    while (scrap[over] & ~scrap[under]).any():
        scrap[over[~scrap[under]]] = False
    return np.asarray(scrap)
