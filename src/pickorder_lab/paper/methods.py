"""The steps from a frame to each method's scores. Accuracy and runtime are measured on these same steps."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

from pickorder import RGBD, NoDepthError, Ranking, rank_instances
from pickorder.detector import Model
from pickorder.nn.pasting import paint, paste
from pickorder.nn.rcnn import AMODAL, RCNN, VISIBLE, network_input
from pickorder_lab.rules import RULES

from .heads import Learner

COMPACT = "compact"
DETECTED_BOX = "area over detected box"
OWN_MASKS = "detector's own masks"  # visible over amodal area: an amodal pipeline that was trained end to end


@dataclass(frozen=True)
class Trained:
    detectors: Mapping[str, RCNN]  # by `Variant.features`
    heads: Mapping[str, Sequence[Learner]]  # one for each seed
    compact: Model


class Detections(NamedTuple):
    image: Tensor
    boxes: Tensor
    features: Tensor
    logits: Tensor


def detect(rcnn: RCNN, rgbd: RGBD) -> Detections:
    """What the paper calls the backbone: all of Mask R-CNN, as far as its 28x28 masks."""
    pyramid = rcnn.pyramid([image := network_input(rgbd, rcnn.shape.side_px)])
    boxes = rcnn.detect(pyramid)[0]
    features = rcnn.features(pyramid, [boxes])
    return Detections(image, boxes, features, rcnn.masks(features))


def outline(found: Detections, shape: tuple[int, int]) -> tuple[Detections, np.ndarray]:
    """The detections that keep some pixels, and their (N, H, W) visible masks."""
    labels = paint(paste(found.logits[:, [VISIBLE]], found.boxes, shape), shape)
    kept = np.flatnonzero(np.bincount(labels.ravel())[1:])
    return Detections(found.image, *(part[kept] for part in found[1:])), labels == kept[:, None, None] + 1


def answer(learner: Learner, found: Detections) -> Tensor:
    """(N,) visibilities or, from an amodal head, (N, 2, 28, 28) logits."""
    rcnn = learner.rcnn
    out = learner.head(rcnn.features(rcnn.pyramid([found.image]), [found.boxes]) if rcnn else found.features)
    return out[0] if isinstance(out, tuple) else out


def visibilities(answers: Tensor, boxes: Tensor, shape: tuple[int, int]) -> np.ndarray:
    """Masks are pasted into the frame, and their pixels counted."""
    if answers.ndim == 1:
        return answers.cpu().numpy()
    pairs = [pasted.p > 0.5 for pasted in paste(answers, boxes, shape)]
    return np.array([pair[VISIBLE].sum() / max((pair[VISIBLE] | pair[AMODAL]).sum(), 1) for pair in pairs])


def rules_on(found: Detections) -> dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]]:
    """The rule baselines, and the paper's own form of the box-normalised one, whose box includes what is hidden."""
    box_shares = (found.boxes[:, 2:] - found.boxes[:, :2]).prod(1).cpu().numpy()
    return RULES | {DETECTED_BOX: lambda _, masks: np.minimum(masks.mean((1, 2)) / box_shares, 1)}


def rank_compact(model: Model, rgbd: RGBD) -> tuple[Ranking, np.ndarray]:
    try:
        ranking = rank_instances(rgbd, model=model)
    except NoDepthError:
        ranking = Ranking(rgbd)
    return ranking, np.array([one.mask for one in ranking], bool).reshape(-1, *rgbd.shape)
