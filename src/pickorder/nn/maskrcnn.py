"""The paper's model as a whole: its files, and its answers for `rank_instances`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from pickorder.definitions import MATCH_IOU
from pickorder.detector import Assessment, Detector, Verdict
from pickorder.errors import ModelError
from pickorder.frame import RGBD
from pickorder.instance import Instance
from pickorder.masks import BoxXYXY, Patch, window
from pickorder.model_folder import read_part, write_model
from pickorder.pooling import Graph

from .pasting import Pasted, covers, instances_of, paint, paste
from .rcnn import RCNN, Pyramid, Shape, network_input
from .visibility import VisibilityHead

KNOTS = np.linspace(0, 1, 21)
BOXES_AT_ONCE = 64


class MaskRCNN(nn.Module, Detector):
    """The frozen Mask R-CNN and the visibility head."""

    calibration: Tensor

    def __init__(self, rcnn: RCNN, head: VisibilityHead) -> None:
        super().__init__()
        self.rcnn, self.head = rcnn, head
        # For each predicted visibility in KNOTS: the interval's ends, and the probability of being uncovered.
        self.register_buffer("calibration", torch.tensor(np.stack([0 * KNOTS, 0 * KNOTS + 1, KNOTS])))

    @classmethod
    def load(cls, folder: Path) -> MaskRCNN:
        path = folder / "weights.safetensors"
        content = read_part(folder, path.name)
        try:
            with safetensors.safe_open(path, "pt") as file:
                shape = Shape(**json.loads(file.metadata()["shape"]))
            with torch.random.fork_rng([]):  # making layers draws random numbers, which belong to the caller
                network = cls(RCNN(shape), VisibilityHead(shape.channels))
            network.load_state_dict(safetensors.torch.load(content))
        except (OSError, RuntimeError, LookupError, TypeError, ValueError, safetensors.SafetensorError) as error:
            raise ModelError(f"{path} is missing or damaged: {error!s:.300}") from error
        return network.eval()

    def save(self, folder: Path) -> None:
        state = {name: tensor.cpu().contiguous() for name, tensor in self.state_dict().items()}
        metadata = {"shape": json.dumps(asdict(self.rcnn.shape))}
        write_model(folder, "maskrcnn", {"weights.safetensors": safetensors.torch.save(state, metadata)})

    def as_model(self, device: str = "cpu") -> Detector:
        return self.to(device).eval()

    @torch.inference_mode()
    def find(self, rgbd: RGBD, focus_xyxy: BoxXYXY | None = None) -> tuple[dict[int, Instance], Assessment]:
        pyramid = self.rcnn.pyramid([network_input(rgbd, self.rcnn.shape.side_px)])
        boxes, scores = self.rcnn.detect(pyramid)
        visibility, pasted = self._read(pyramid, boxes, rgbd.shape)
        labels = paint(pasted, rgbd.shape)
        return instances_of(rgbd, labels), self._assessment(labels, pasted, visibility, scores)

    @torch.inference_mode()
    def assess(self, rgbd: RGBD, patches: Sequence[Patch]) -> Assessment:
        pyramid = self.rcnn.pyramid([network_input(rgbd, self.rcnn.shape.side_px)])
        found, found_scores = self.rcnn.detect(pyramid)
        found_labels = paint(self._read(pyramid, found, rgbd.shape)[1], rgbd.shape)
        found_px = np.bincount(found_labels.ravel(), minlength=len(found) + 1)[1:]

        boxes = found.new_tensor(np.array([patch.box_xyxy for patch in patches]) / np.tile(rgbd.shape[::-1], 2))
        scores, labels = self.rcnn.classify(pyramid, [boxes])[0].softmax(1)[:, 1], np.zeros(rgbd.shape, np.int32)
        for k, (box, crop, area_px, _) in enumerate(patches):
            labels[window(box)][crop] = k + 1
            shared_px = np.bincount(found_labels[window(box)][crop], minlength=len(found) + 1)[1:]
            # The head was trained on boxes around whole objects, which a visible mask does not give.
            for same in np.flatnonzero(shared_px > MATCH_IOU * (area_px + found_px - shared_px)):
                boxes[k], scores[k] = found[same], found_scores[same]
        visibility, pasted = self._read(pyramid, boxes, rgbd.shape)
        return self._assessment(labels, pasted, visibility, scores)

    def _read(self, pyramid: Pyramid, boxes: Tensor, shape: tuple[int, int]) -> tuple[Tensor, list[Pasted]]:
        visibility, pasted = [], []
        for part in boxes.split(BOXES_AT_ONCE):
            features = self.rcnn.features(pyramid, [part])
            visibility.append(self.head(features))
            pasted += list(paste(self.rcnn.masks(features), part, shape))
        return torch.cat(visibility), pasted

    def _assessment(self, labels: np.ndarray, pasted: list[Pasted], predicted: Tensor, scores: Tensor) -> Assessment:
        visibility, score = (np.append(0, values.cpu().numpy()) for values in (predicted, scores))  # 0: background
        low, high, p_uncovered = (np.interp(visibility, KNOTS, row) for row in self.calibration.tolist())
        ends, p_covered = covers(pasted, labels)
        low, high, unused = np.minimum(low, visibility), np.maximum(high, visibility), np.empty(0)
        # It knows nothing of contacts, so whatever is uncovered counts as liftable.
        verdict = Verdict(visibility, low, high, score, score, p_uncovered, p_uncovered, unused, p_covered)
        area_px = np.bincount(labels.ravel(), minlength=len(visibility))
        return Assessment(labels, area_px, Graph(unused, unused, ends, unused, unused), verdict)
