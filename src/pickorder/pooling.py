"""What the head is told about a label image: features for each region, and for each pair that may be related."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pickorder.tally import COLOURS, EMBEDDING, FEATURES, Tally

EMBEDDING_UNIT_PX = 32
NODE_SIZE, PAIR_SIZE = FEATURES + 24, FEATURES + 34
PIECES, OBJECTS, GIVEN = range(3)  # who drew the regions: the segmenter, the head by joining those, or the caller
_ALIKE = 2.0  # between embeddings
_LEAST_COVERED_PX = 5


class Graph(NamedTuple):
    """Node 0 is the background. Every pair comes in both directions, and describes the boundary from its first end."""

    nodes: np.ndarray  # (N + 1, NODE_SIZE)
    pairs: np.ndarray  # (E, PAIR_SIZE)
    ends: np.ndarray  # (2, E)
    reverse: np.ndarray  # (E,) the index of the opposite pair
    share: np.ndarray  # (E,) of the first end's outline


def describe(tally: Tally, kind: int) -> Graph:
    size, area_px = len(tally.area_px), np.maximum(tally.area_px, 1)
    means = (tally.regions / area_px[:, None]).T
    centre, colour = means[FEATURES:][:EMBEDDING], means[FEATURES + EMBEDDING :][:COLOURS]
    centre_squared, colour_squared, *of_maps, x, y, z, xx, yy, xy, xz, yz, zz = means[FEATURES + EMBEDDING + COLOURS :]
    stray = np.sqrt(np.abs(centre_squared - np.square(centre).sum(0)))
    motley = np.sqrt(np.abs(colour_squared - np.square(colour).sum(0)))
    xx, yy, xy, xz, yz, zz = xx - x * x + 0.1, yy - y * y + 0.1, xy - x * y, xz - x * z, yz - y * z, zz - z * z
    spread = np.maximum(xx * yy - xy * xy, 0.01)
    slope_x, slope_y = (xz * yy - yz * xy) / spread, (yz * xx - xz * xy) / spread  # of the plane that fits best
    # The embedding starts from the pixel's position and moves to the object's centre, which may be hidden.
    off_centre_px = np.hypot(centre[0] * EMBEDDING_UNIT_PX - x - 2, centre[1] * EMBEDDING_UNIT_PX - y - 2)

    first, second = tally.ends if kind == GIVEN else np.hstack([tally.ends, _alike(centre), _either_side(tally)])
    # The background's pair with itself keeps the arrays from being empty.
    keys = np.unique(np.concatenate([[0], first * size + second, second * size + first]))
    a, b = ends = np.array(np.divmod(keys, size))
    sums = np.zeros((len(keys), tally.boundaries.shape[1]), np.float32)
    sums[keys.searchsorted(tally.ends[0] * size + tally.ends[1])] = tally.boundaries
    length_px = sums[:, -1]
    along = (sums / np.maximum(sums[:, -1:], 1)).T
    covered, nearer, at_border = along[FEATURES], along[FEATURES + 10], along[FEATURES + 11]
    out_x, out_y, moment, under_x, under_y, under_moment = sums[:, -7:-1].T

    def by_region(amounts: np.ndarray) -> np.ndarray:
        return np.bincount(a, amounts, size)

    outline_px, is_region = np.maximum(by_region(length_px), 1), (a > 0) & (b > 0)
    share = length_px / outline_px[a]
    # By the divergence theorem, the share of the region that lies between its centroid and this boundary.
    sector = (moment - x[a] * out_x - y[a] * out_y) / (2 * area_px[a])
    under_sector = (under_moment - x[a] * under_x - y[a] * under_y) / (2 * area_px[a])
    hidden_x, hidden_y = by_region(under_x) / np.sqrt(area_px), by_region(under_y) / np.sqrt(area_px)

    # Two parts of one object face each other across what hides it, and agree in width, colour and plane.
    dx, dy, dz = x[b] - x[a], y[b] - y[a], z[b] - z[a]
    apart_px = np.hypot(dx, dy) + 0.1
    breadth = (xx[ends] * dy * dy + yy[ends] * dx * dx - 2 * xy[ends] * dx * dy).clip(0) / apart_px**2 + 0.1
    of_two = [
        np.log(np.linalg.norm(centre[:, a] - centre[:, b], axis=0) + 0.05),
        np.log(np.linalg.norm(colour[:, a] - colour[:, b], axis=0) + 0.02),
        np.abs(motley[a] - motley[b]),
        np.log1p(apart_px),
        np.log(apart_px / np.sqrt(area_px[a]) + 0.1),
        np.tanh(dz / 20),
        np.arcsinh(dz - slope_x[a] * dx - slope_y[a] * dy),
        np.log(np.hypot(slope_x[a] - slope_x[b], slope_y[a] - slope_y[b]) + 0.02),
        np.log(area_px[a] / area_px[b]),
        np.log(breadth[0] / breadth[1]),
        np.log(breadth[0] / (xx + yy)[a]),
        np.tanh((hidden_x[a] * dx + hidden_y[a] * dy) / apart_px),
        _under_the_same(keys, share * covered * is_region, size),
    ]
    of_boundary = [np.log1p(length_px), np.log1p(length_px * covered), share, share * covered, length_px > 0]
    of_boundary += [np.hypot(out_x, out_y) / (length_px + 1), np.tanh(sector), np.tanh(under_sector), is_region]
    region = [
        *of_maps,
        *(by_region(share * amount) for amount in (covered, nearer, at_border, is_region)),
        *np.log1p([area_px, outline_px, outline_px / np.sqrt(area_px), area_px / np.sqrt(spread), off_centre_px]),
        *np.log1p([stray, motley, np.hypot(slope_x, slope_y), np.hypot(hidden_x, hidden_y)]),
        np.log((xx + yy) / np.sqrt(spread)),
        np.log(np.abs(zz - slope_x * xz - slope_y * yz) + 0.1),
        np.tanh(off_centre_px / np.sqrt(area_px)),
        np.tanh(by_region(under_sector)),
        *(np.full(size, kind == other) for other in (PIECES, OBJECTS, GIVEN)),
    ]
    nodes = np.vstack([means[:FEATURES], region], dtype=np.float32).T
    pairs = np.vstack([along[:-7], of_boundary, is_region * np.array(of_two)], dtype=np.float32).T
    return Graph(nodes, pairs, ends, keys.searchsorted(b * size + a), share.astype(np.float32))


def _alike(centre: np.ndarray) -> np.ndarray:
    """(2, n) regions whose embeddings are close: perhaps parts of one object on either side of an occluder."""
    squares = np.square(centre).sum(0)
    apart = squares[:, None] + squares - 2 * np.einsum("ki,kj->ij", centre, centre)  # BLAS would wake its threads
    apart[0] = apart[:, 0] = np.inf
    np.fill_diagonal(apart, np.inf)
    nearest = apart.argsort(1)[:, :3]
    rows, ranks = np.nonzero(np.take_along_axis(apart, nearest, 1) < _ALIKE**2)
    return np.array([rows, nearest[rows, ranks]])


def _either_side(tally: Tally) -> np.ndarray:
    """(2, n): for each region that covers others, the pairs among the three that pass under it the most."""
    covered_px = tally.boundaries[:, FEATURES]
    under = np.flatnonzero((tally.ends[1] > 0) & (covered_px > _LEAST_COVERED_PX))
    part, cover = tally.ends[:, under[np.lexsort((-covered_px[under], tally.ends[1, under]))]]
    among = np.arange(len(cover)) - cover.searchsorted(cover) < 3
    part, cover = part[among], cover[among]
    return np.hstack([np.array([part[:-k], part[k:]])[:, cover[:-k] == cover[k:]] for k in (1, 2)])


def _under_the_same(keys: np.ndarray, covered_share: np.ndarray, size: int) -> np.ndarray:
    """For each pair, how much of both outlines passes under the region that covers most of the first."""
    (a, b), order = np.divmod(keys, size), np.lexsort((covered_share, keys // size))
    main = order[a.searchsorted(a, "right") - 1]
    wanted = b * size + b[main]
    other = keys.searchsorted(wanted).clip(0, len(keys) - 1)
    return np.asarray(np.sqrt(np.minimum(covered_share[main], covered_share[other]) * (keys[other] == wanted)))
