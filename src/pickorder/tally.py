"""Sums of the segmenter's evidence over each region of a label image, and along each boundary between two.

They are sums so that joining regions is a matter of adding rows, with no second pass over the pixels.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy

FEATURES, EMBEDDING, COLOURS = 48, 8, 3
REACH_PX = 4  # the widest gap across which two regions are still neighbours
_PAD = REACH_PX + 2


class Evidence(NamedTuple):
    """The segmenter's output for one frame.

    Attributes:
        maps: (5, H, W): the probabilities of being on an object, of two objects meeting and of passing under
            something; whether depth was measured; and distance in pixel widths.
        cells: (H/4 x W/4, FEATURES + EMBEDDING + COLOURS + 2), row by row. The last two are the squared lengths of
            the embedding and the colour.
    """

    maps: np.ndarray
    cells: np.ndarray


class Tally(NamedTuple):
    """Region 0 is the background. A boundary is a pair of regions, seen from the first."""

    area_px: np.ndarray  # (N + 1,)
    regions: np.ndarray  # (N + 1, ...): a cell's columns, four maps, x, y, distance and their six products
    ends: np.ndarray  # (2, E)
    boundaries: np.ndarray  # (E, ...): FEATURES, then the columns of `_across`

    def joined(self, numbers: np.ndarray) -> Tally:
        """The tally once each region has taken its number in `numbers`."""
        size, (a, b) = int(numbers.max()) + 1, numbers[self.ends]
        kept, left = np.flatnonzero(numbers), np.flatnonzero((a != b) & (a > 0))
        ends, boundary = _pairs(a[left], b[left], size)
        area_px = np.bincount(numbers[kept], self.area_px[kept], size).astype(int)
        regions = _adder(numbers[kept], size, kept, len(numbers)) @ self.regions
        return Tally(area_px, regions, ends, _adder(boundary, ends.shape[1], left, len(a)) @ self.boundaries)


def _adder(groups: np.ndarray, count: int, rows: np.ndarray, length: int) -> scipy.sparse.csr_matrix:
    """The matrix that adds up `rows` of a table of `length`, group by group."""
    starts = np.zeros(count + 1, np.int32)
    np.cumsum(np.bincount(groups, minlength=count), out=starts[1:])
    members = rows[groups.astype(np.min_scalar_type(count)).argsort(kind="stable")]  # small types sort by radix
    return scipy.sparse.csr_matrix((np.ones(len(rows), np.float32), members.astype(np.int32), starts), (count, length))


def _pairs(a: np.ndarray, b: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The (2, E) distinct pairs, and each given pair's index among them."""
    keys = a.astype(np.int64) * size + b
    distinct = np.unique(keys)
    return np.array(np.divmod(distinct, size)), distinct.searchsorted(keys)


@lru_cache(maxsize=8)
def _indices(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel of the padded grid, its nearest pixel in the grid and that pixel's cell."""
    rows, cols = (np.arange(-_PAD, side + _PAD).clip(0, side - 1) for side in (height, width))
    return (rows[:, None] * width + cols).ravel(), (rows[:, None] // 4 * (width // 4) + cols // 4).ravel()


def _crossings(padded: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each step out of a region: its last pixel, the step, and the pixel where the next region or the gap begins."""
    flat, width = padded.ravel(), padded.shape[1]
    right, down = (np.flatnonzero(flat[step:] != flat[:-step]) for step in (1, width))
    last = np.concatenate([right, right + 1, down, down + width])
    outward = np.repeat([1, -1, width, -width], [len(right), len(right), len(down), len(down)])
    inside = np.flatnonzero(flat[last] > 0)
    last, outward = last[inside], outward[inside]
    beyond = last + outward
    gaps = np.flatnonzero(flat[beyond] == 0)
    start, step = last[gaps], outward[gaps]
    own = flat[start]
    for distance in range(REACH_PX, 1, -1):  # the nearest is written last
        met = flat[probe := start + distance * step]
        hits = np.flatnonzero((met > 0) & (met != own))
        beyond[gaps[hits]] = probe[hits]
    return last, outward, beyond


def _across(maps: np.ndarray, last: np.ndarray, outward: np.ndarray, beyond: np.ndarray) -> np.ndarray:
    """What each crossing shows: twelve measurements, then its normal and moment, plain and where it is covered."""
    on_object, edge, under, measured, distance_px = maps.reshape(len(maps), -1)
    pixel, width = _indices(*maps.shape[1:])[0], maps.shape[2] + 2 * _PAD
    here, inner, deep = pixel[last], pixel[last - outward], pixel[last - 3 * outward]
    there, outer = pixel[beyond], pixel[beyond + outward]
    inner_px, covered = distance_px[inner], under[here]
    step_px = inner_px - distance_px[outer]  # positive where the neighbour is nearer
    rise_px = step_px + 1.5 * (inner_px - distance_px[deep]).clip(-4, 4)
    sign, sideways, (y, x) = np.sign(outward), np.abs(outward) == 1, np.divmod(last.astype(np.int32), width)
    normal = np.array([sign * sideways, sign * ~sideways, sign * (np.where(sideways, x, y) - _PAD)], np.float32)
    columns = [covered, under[inner], under[there], edge[here], edge[there], on_object[there], measured[outer]]
    columns += [np.tanh(step_px / 2), np.tanh(step_px / 12), np.tanh(rise_px / 3), step_px > 1.5]
    columns += [here == pixel[last + outward], *normal, *(covered * normal), np.ones_like(covered)]
    return np.array(columns, np.float32).T


def tally(evidence: Evidence, labels: np.ndarray, count: int) -> Tally:
    """Of regions 1..count."""
    size, cells, (pixel, cell) = count + 1, evidence.cells, _indices(*labels.shape)
    padded = np.zeros(np.add(labels.shape, 2 * _PAD), np.min_scalar_type(count))
    padded[_PAD:-_PAD, _PAD:-_PAD] = labels
    flat, width = padded.ravel(), padded.shape[1]
    last, outward, beyond = _crossings(padded)
    own = flat[last]
    ends, boundary = _pairs(own, flat[beyond], size)
    features = _adder(boundary, ends.shape[1], cell[last], len(cells)) @ cells
    across = _adder(boundary, ends.shape[1], np.arange(len(last)), len(last))
    boundaries = np.hstack([features[:, :FEATURES], across @ _across(evidence.maps, last, outward, beyond)])

    # A run of pixels along a row starts at one crossing and ends at another, which gives the areas.
    area_px = np.bincount(own, (last + 1) * (outward == 1) - last * (outward == -1), size).astype(int)
    # A sparse sample serves for large regions; small ones are seen through their outlines.
    rows, cols = np.nonzero(padded[::3, ::3])
    samples = np.append(3 * (rows * width + cols), last[area_px[own] < 100])
    owner, at = flat[samples], evidence.maps.reshape(len(evidence.maps), -1).take(pixel[samples], 1)
    y, x = np.array(np.divmod(samples, width), float) - _PAD
    z = at[-1].astype(float)
    values = np.array([*at[:-1], x, y, z, x * x, y * y, x * y, x * z, y * z, z * z]).T
    of_cells = _adder(owner, size, cell[samples], len(cells)) @ cells
    regions = np.hstack([of_cells, _adder(owner, size, np.arange(len(owner)), len(owner)) @ values])
    regions *= (area_px / np.maximum(np.bincount(owner, minlength=size), 1))[:, None]
    return Tally(area_px, regions, ends, boundaries)
