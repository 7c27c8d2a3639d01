"""The timed calls that need torch: the Mask R-CNN that ranking is compared with, and training."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook
from torchvision.models.detection import maskrcnn_resnet50_fpn

from pickorder.model import default_threads
from pickorder.nn.compact import Compact
from pickorder_lab.machine import this_machine
from pickorder_lab.train.segmenter import train_segmenter

from .timing import Call, timed


def mask_rcnn(rgb: np.ndarray) -> Iterator[Call]:
    """Random weights cost the same as trained ones, once the number of detections is fixed."""
    torch.manual_seed(0)
    torch.set_num_threads(default_threads())
    network = maskrcnn_resnet50_fpn(
        weights_backbone=None, num_classes=2, min_size=480, max_size=640, box_score_thresh=0, box_detections_per_img=10
    ).eval()
    masks = torch.inference_mode()(lambda: network([torch.tensor(rgb).permute(2, 0, 1) / 255])[0]["masks"] > 0.5)
    while True:
        yield timed(masks)


def training(folder: Path, batch_size: int, steps: int) -> Iterator[Call]:
    """The times between the steps of the real training loop, which include reading and augmenting the batch."""
    torch.set_num_threads(default_threads())
    ends_s: list[float] = []

    def note(optimiser: torch.optim.Optimizer, *_: object) -> None:
        if isinstance(optimiser, torch.optim.AdamW):
            ends_s.append(time.perf_counter())

    while True:
        ends_s.clear()
        with register_optimizer_step_post_hook(note), TemporaryDirectory() as scratch, this_machine() as machine:
            segmenter, checkpoint = Compact.load("compact").segmenter, Path(scratch, "checkpoint.pt")
            train_segmenter(segmenter, [folder], checkpoint, steps + 1, batch_size, machine=machine)
        yield from ((step_s, 0) for step_s in np.diff(ends_s).tolist())
