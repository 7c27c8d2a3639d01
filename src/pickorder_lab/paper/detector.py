"""Training Mask R-CNN, with or without amodal supervision."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.models.detection import maskrcnn_resnet50_fpn
from torchvision.models.resnet import Bottleneck
from torchvision.ops import FrozenBatchNorm2d, masks_to_boxes

from pickorder import RGBD, ModelError
from pickorder.nn.rcnn import RCNN, Shape, network_input, resample
from pickorder_lab.frames import LabelledFrame

from .fitting import batches, fit, rate_share, restore
from .run import Run

BODY = "backbone.body."


def _pretrained(start: str) -> dict[str, Tensor]:
    if start == "imagenet":
        import timm  # here, because it takes seconds

        state = timm.create_model("resnet50.a1_in1k", pretrained=True, num_classes=0).state_dict()
        return {BODY + name: value for name, value in state.items() if "num_batches" not in name}
    network = maskrcnn_resnet50_fpn(weights="COCO_V1")
    for layer in network.modules():
        if isinstance(layer, FrozenBatchNorm2d):  # these weights were made for an eps of 0
            layer.weight *= ((layer.running_var + 1e-5) / (layer.running_var + layer.eps)).sqrt()
    per_class = "roi_heads.box_predictor", "roi_heads.mask_predictor.mask_fcn_logits"
    return {name: value for name, value in network.state_dict().items() if not name.startswith(per_class)}


def initial(shape: Shape, start: str) -> RCNN:
    """From "imagenet", "coco" or "random" weights."""
    rcnn = RCNN(shape)
    if start == "random":
        for block in rcnn.modules():
            if isinstance(block, Bottleneck):  # frozen norms do not normalise, so keep each block's gain near 1
                block.bn3.weight.fill_(0.2)
        return rcnn
    try:
        state = _pretrained(start)
    except (OSError, RuntimeError) as error:
        raise ModelError(f"Cannot get the {start} weights ({error!s:.200}); --start offers others") from error
    # Depth starts with no weight, so the network begins as the one that was trained on colour.
    state[BODY + "conv1.weight"] = nn.functional.pad(state[BODY + "conv1.weight"], (0, 0, 0, 0, 0, 1))
    rcnn.load_state_dict(rcnn.state_dict() | state)
    return rcnn


def boxes_of(masks: Tensor) -> Tensor:
    """(N, 4) fractions of the frame, around (N, H, W) masks that are not empty."""
    height, width = masks.shape[1:]
    return (masks_to_boxes(masks) + torch.tensor([0, 0, 1, 1])) / torch.tensor([width, height, width, height])


def true_masks(frame: LabelledFrame, shape: Sequence[int]) -> tuple[np.ndarray, Tensor]:
    """The indices of the objects that show at this size, and their (N, 2, H, W) visible and amodal masks."""
    labels = resample(frame.labels, shape)
    seen = np.unique(labels[labels > 0]).astype(int) - 1
    visible = labels == seen[:, None, None] + 1
    return seen, torch.from_numpy(np.stack([visible, visible | resample(frame.amodal[seen], shape)], 1))


def _examples(run: Run, amodal: bool, batch: tuple[int, np.ndarray]) -> list[tuple[Tensor, Tensor, Tensor]]:
    (step, numbers), examples = batch, []
    for number in numbers[run.machine.rank :: run.machine.processes]:
        frame = run.train[number].read()
        image = network_input(RGBD(frame.rgb, frame.depth), run.settings.shape.side_px)
        masks = true_masks(frame, image.shape[1:])[1][:, : 1 + amodal]
        if np.random.default_rng([step, number]).random() < 0.5:
            image, masks = image.flip(-1), masks.flip(-1)
        examples.append((image, boxes_of(masks[:, -1]), masks))
    return examples


def trained_detector(run: Run, amodal: bool) -> RCNN:
    """Frozen. Its boxes go around whole objects if `amodal`, and otherwise around their visible parts."""
    settings, machine = run.settings, run.machine
    path = run.folder / ("detector.pt" if amodal else "visible-detector.pt")
    if not path.exists():
        torch.manual_seed(0)
        rcnn = initial(settings.shape, settings.start).to(machine.device)
        torch.manual_seed(machine.rank)
        shared = nn.parallel.DistributedDataParallel(rcnn) if machine.processes > 1 else rcnn
        optimiser = torch.optim.AdamW(rcnn.parameters(), weight_decay=0.05, fused=True)

        def losses(steps: range) -> Iterator[Tensor]:
            # Frames are drawn across the ends of epochs, so that every process always gets some.
            frames = np.arange(len(run.train) * settings.batch_size)
            drawn = (part % len(run.train) for part in batches(frames, settings.batch_size, steps, seed=0))
            loaded = machine.ahead(partial(_examples, run, amodal), zip(steps, drawn, strict=True))
            for step, examples in zip(steps, loaded, strict=True):
                optimiser.param_groups[0]["lr"] = settings.rate * rate_share(step, settings.steps)
                with machine.mixed_precision():
                    loss = shared(*zip(*examples, strict=True))
                yield loss

        fit(rcnn, optimiser, losses, settings.steps, path, clip=True, writes=machine.leads)
    machine.meet()
    rcnn = RCNN(settings.shape)
    rcnn.load_state_dict(restore(path))
    return rcnn.to(machine.device).eval().requires_grad_(False)
