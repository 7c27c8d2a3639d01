"""The frozen networks' features for every training instance, computed once and kept on disk."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy import optimize
from torch import Tensor
from torchvision.ops import box_iou
from tqdm import tqdm

from pickorder import RGBD, InputError
from pickorder.definitions import MATCH_IOU
from pickorder.detector import Model
from pickorder.nn.rcnn import AMODAL, RCNN, VISIBLE, cut_out, network_input
from pickorder.nn.visibility import ROI_SIDE
from pickorder.tally import FEATURES
from pickorder.view import View
from pickorder_lab.frames import LabelledFrame, Sample

from .detector import boxes_of, true_masks
from .fitting import restore, store
from .run import Run

COMPACT_CHANNELS = FEATURES + 1
OCCLUDER_IOU = 0.05  # between boxes, for AISFormer's occluder mask
LARGE = "features", "masks"  # these columns stay on disk

Columns = dict[str, Tensor]  # with a row for each instance


def rcnn_columns(rcnn: RCNN, amodal: bool, frame: LabelledFrame) -> Columns:
    """Each object is read through the box that detected it, as it will be in use, or else through its true box."""
    image = network_input(RGBD(frame.rgb, frame.depth), rcnn.shape.side_px)
    seen, masks = true_masks(frame, image.shape[1:])
    boxes, pyramid = boxes_of(masks[:, AMODAL if amodal else VISIBLE]), rcnn.pyramid([image])
    neighbours = (box_iou(boxes, boxes) > OCCLUDER_IOU).fill_diagonal_(False)
    occluders = (neighbours.float() @ masks[:, VISIBLE].flatten(1).float()).view_as(masks[:, :1]) > 0

    found = rcnn.detect(pyramid)[0]
    iou, detected = box_iou(boxes, found.cpu()).numpy(), torch.zeros(len(seen), dtype=torch.bool)
    for true, k in zip(*optimize.linear_sum_assignment(iou, maximize=True), strict=True):
        if iou[true, k] >= MATCH_IOU:
            boxes[true], detected[true] = found[k].cpu(), True
    return {
        "features": rcnn.features(pyramid, [boxes.to(found)]).cpu(),
        "masks": cut_out(torch.cat([masks, occluders], 1), torch.arange(len(seen)), boxes) >= 0.5,
        "visibility": torch.tensor(frame.visibility[seen]).float(),
        "boxes": boxes,
        "detected": detected,
    }


def compact_features(model: Model, rgbd: RGBD, masks: Tensor) -> Tensor:
    """(N, COMPACT_CHANNELS, 14, 14): the compact segmenter's features on each mask, in its box, and the mask."""
    view, boxes, numbers = View(rgbd), boxes_of(masks), torch.arange(len(masks))
    cells = torch.tensor(model.look(view.inputs()).cells[:, :FEATURES].T)
    features = cut_out(cells.reshape(1, FEATURES, view.shape[0] // 4, -1), 0 * numbers, boxes, ROI_SIDE)
    inside = cut_out(masks[:, None], numbers, boxes, ROI_SIDE)
    return torch.cat([features * inside, inside], 1)


def compact_columns(model: Model, frame: LabelledFrame) -> Columns:
    seen, masks = true_masks(frame, frame.labels.shape)
    features = compact_features(model, RGBD(frame.rgb, frame.depth), masks[:, VISIBLE])
    return {"features": features, "visibility": torch.tensor(frame.visibility[seen]).float()}


class Cache:
    """Rows of instances. "pooled" holds the features' averages, and "frame" an index into the samples."""

    def __init__(self, parts: Sequence[Columns]) -> None:
        self._parts = parts
        self._starts = np.cumsum([0, *(len(part["frame"]) for part in parts)])
        self.columns = {name: torch.cat([part[name] for part in parts]) for name in parts[0] if name not in LARGE}

    def __len__(self) -> int:
        return int(self._starts[-1])

    def take(self, name: str, rows: np.ndarray) -> Tensor:
        if name not in LARGE:
            return self.columns[name][rows]
        parts = self._starts.searchsorted(rows, "right") - 1
        return torch.stack([self._parts[k][name][row - self._starts[k]] for k, row in zip(parts, rows, strict=True)])


@torch.no_grad()
def cached(
    run: Run, name: str, samples: Sequence[Sample], extract: Callable[[LabelledFrame], Columns], large: bool = True
) -> Cache:
    """Compute the parts that are missing, and open them all. `large` keeps whole feature maps and masks."""
    stage, machine = f"features/{name}", run.machine
    for path, numbers in tqdm(run.parts_to_do(stage, len(samples)), stage, unit="part", disable=not machine.leads):
        rows = []
        for number, frame in zip(numbers, machine.ahead(lambda k: samples[k].read(), numbers), strict=True):
            with machine.mixed_precision():
                columns = extract(frame)
            maps = columns["features"]
            columns |= {"pooled": maps.mean((2, 3), keepdim=True), "features": maps.bfloat16()}
            columns["frame"] = torch.full((len(maps),), number)
            rows.append({key: value for key, value in columns.items() if large or key not in LARGE})
        store(path, {key: torch.cat([row[key] for row in rows]) for key in rows[0]})
    cache = Cache([restore(path) for path in run.parts(stage, len(samples))])
    if samples is run.train and not len(cache):
        raise InputError(f"The {len(samples)} training frames show no object")
    return cache
