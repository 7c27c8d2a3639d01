"""From Mask R-CNN's 28x28 masks to the frame's pixels: a label image, and what covers what."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy
import torch
from torch import Tensor
from torch.nn import functional as F

from pickorder.definitions import COVER_SHARE
from pickorder.frame import RGBD
from pickorder.instance import Instance

from .rcnn import AMODAL, VISIBLE


class Pasted(NamedTuple):
    window: tuple[slice, slice]
    p: np.ndarray  # (masks, rows, cols) within the window


def paste(logits: Tensor, boxes: Tensor, shape: tuple[int, int]) -> Iterator[Pasted]:
    """Each box's (masks, 28, 28) logits as probabilities on the pixels whose centres it holds."""
    boxes_px = boxes.cpu().double().clamp(0, 1).numpy() * np.tile(shape[::-1], 2)
    for p, (x0, y0, x1, y1) in zip(logits.float().sigmoid().cpu(), boxes_px.tolist(), strict=True):
        rows, cols = (slice(math.ceil(low - 0.5), math.ceil(high - 0.5)) for low, high in ((y0, y1), (x0, x1)))
        ys = (torch.arange(rows.start, rows.stop) + 0.5 - y0) / (y1 - y0)
        xs = (torch.arange(cols.start, cols.stop) + 0.5 - x0) / (x1 - x0)
        grid = 2 * torch.stack(torch.meshgrid(xs, ys, indexing="xy"), -1)[None] - 1
        yield Pasted((rows, cols), F.grid_sample(p[None], grid, padding_mode="border", align_corners=False)[0].numpy())


def paint(pasted: Iterable[Pasted], shape: tuple[int, int]) -> np.ndarray:
    """A label image, with k + 1 for the kth mask. Earlier ones win, and one that loses half its pixels is a repeat."""
    labels = np.zeros(shape, np.int32)
    for label, (window, p) in enumerate(pasted, 1):
        visible = p[VISIBLE] > 0.5
        free = visible & (labels[window] == 0)
        if 2 * np.count_nonzero(free) > np.count_nonzero(visible):
            labels[window][free] = label
    return labels


def instances_of(rgbd: RGBD, labels: np.ndarray) -> dict[int, Instance]:
    """By label."""
    return {
        label: Instance(rgbd, (at[1].start, at[0].start, at[1].stop, at[0].stop), labels[at] == label)
        for label, at in enumerate(scipy.ndimage.find_objects(labels), 1)
        if at is not None
    }


def covers(pasted: Sequence[Pasted], labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(2, E) labels (a, b), and for each the probability with which a's hidden part reaches far enough under b."""
    ends, p_covered = [], []
    for label, (window, p) in enumerate(pasted, 1):
        p_hidden, seen = (p[AMODAL] - p[VISIBLE]).clip(0), labels[window]
        least_px = max(math.ceil(COVER_SHARE * np.count_nonzero(p[AMODAL] > 0.5)), 1)
        for other in np.flatnonzero(np.bincount(seen.ravel()) >= least_px):
            if other not in (0, label):
                ends.append((label, other))
                p_covered.append(np.partition(p_hidden[seen == other], -least_px)[-least_px])
    return np.array(ends, int).reshape(-1, 2).T, np.array(p_covered)
