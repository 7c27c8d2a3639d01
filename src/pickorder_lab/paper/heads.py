"""Every learned method as options of one trainer: the paper's head, its ablations, and the two amodal heads."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pickorder import RGBD
from pickorder.nn import VisibilityHead
from pickorder.nn.rcnn import RCNN, network_input

from .aisformer import AISFormerHead
from .features import COMPACT_CHANNELS, Cache
from .fitting import batches, fit, rate_share, restore
from .run import Run, Settings
from .uoais import UOAISHeads

BATCH = 16  # instances
CLIP = 0.01  # visibility targets stay this far from 0 and 1, which a sigmoid cannot reach
HEAD_RATE, AMODAL_HEAD_RATE, BACKBONE_RATE = 1e-3, 1e-4, 1e-5


@dataclass(frozen=True)
class Variant:
    label: str
    features: str = "amodal"  # of the detector with "amodal" or only "visible" supervision, or of "compact"
    loss: str = "l1"  # or "l2", or "pairwise"
    flatten: bool = False
    hidden: int = 256
    tune_backbone: bool = False
    amodal_head: type[UOAISHeads | AISFormerHead] | None = None

    @property
    def pooled(self) -> bool:
        """Whether it learns from the features' averages alone, which costs next to nothing."""
        return not (self.flatten or self.tune_backbone or self.amodal_head)

    def seeds(self, settings: Settings) -> range:
        return range(settings.seeds if self.pooled else settings.costly_seeds)


PAPER = "visibility-head"
HEAD_ABLATIONS = {
    PAPER: Variant("visibility head"),
    "l2": Variant("L2 loss", loss="l2"),
    "pairwise": Variant("pairwise ranking loss", loss="pairwise"),
    "flatten": Variant("flatten instead of average", flatten=True),
    "linear": Variant("no hidden layer", hidden=0),
}
AMODAL_HEADS = {
    "uoais": Variant("UOAIS-Net heads", amodal_head=UOAISHeads),
    "aisformer": Variant("AISFormer head", amodal_head=AISFormerHead),
}
ABLATIONS = {
    **HEAD_ABLATIONS,
    "tuned": Variant("fine-tuned backbone", tune_backbone=True),
    "no-amodal": Variant("no amodal supervision", features="visible"),
    **{
        f"compact-{name}": replace(variant, label=f"{variant.label}, on compact's features", features="compact")
        for name, variant in HEAD_ABLATIONS.items()
    },
}
VARIANTS = AMODAL_HEADS | ABLATIONS


class Learner(nn.Module):
    """What a variant trains: a head and, to tune the backbone, its own copy of the detector."""

    def __init__(self, variant: Variant, run: Run) -> None:
        super().__init__()
        shape = run.settings.shape
        channels = COMPACT_CHANNELS if variant.features == "compact" else shape.channels
        make = variant.amodal_head
        self.head = make(channels) if make else VisibilityHead(channels, variant.hidden, variant.flatten)
        self.rcnn = RCNN(shape) if variant.tune_backbone else None

    def trained_parameters(self) -> int:
        parts = [self.head, *([self.rcnn.backbone] if self.rcnn else [])]
        return sum(p.numel() for part in parts for p in part.parameters())


def visibility_loss(kind: str, logits: Tensor, truth: Tensor, frames: Tensor) -> Tensor:
    truth = truth.clamp(CLIP, 1 - CLIP)
    if kind != "pairwise":
        return {"l1": F.l1_loss, "l2": F.mse_loss}[kind](logits.sigmoid(), truth)
    above = (truth[:, None] > truth) & (frames[:, None] == frames)
    return (F.softplus(logits - logits[:, None]) * above).sum() / above.sum().clamp(min=1)


def _path(run: Run, name: str, seed: int) -> Path:
    return run.folder / "heads" / f"{name}-{seed}.pt"


def train(run: Run, name: str, seed: int, cache: Cache, detector: RCNN) -> None:
    variant, settings, machine, device = VARIANTS[name], run.settings, run.machine, run.machine.device
    torch.manual_seed(seed)
    learner, frames = Learner(variant, run).to(device), cache.columns["frame"].numpy()
    head, rcnn = learner.head, learner.rcnn
    epochs, rate = (settings.amodal_epochs, AMODAL_HEAD_RATE) if variant.amodal_head else (settings.epochs, HEAD_RATE)
    optimiser = torch.optim.Adam(head.parameters(), rate, fused=True)
    if rcnn:  # from the trained head, whose first errors would otherwise undo the features
        head.load_state_dict(load(run, PAPER, seed).head.state_dict())
        rcnn.load_state_dict(detector.state_dict())
        optimiser.add_param_group({"params": list(rcnn.backbone.parameters()), "lr": BACKBONE_RATE})
        epochs = settings.tune_epochs
    steps = math.ceil(epochs * math.ceil(len(cache) / BATCH))
    deep = bool(rcnn or variant.amodal_head)
    groups = frames if rcnn or variant.loss == "pairwise" else np.arange(len(cache))

    def take(column: str, rows: np.ndarray) -> Tensor:
        return cache.take(column, rows).to(device).float()

    def images(rows: np.ndarray) -> tuple[np.ndarray, list[Tensor]]:
        read = (run.train[k].read() for k in dict.fromkeys(frames[rows] if rcnn else ()))
        return rows, [network_input(RGBD(frame.rgb, frame.depth), settings.shape.side_px) for frame in read]

    def losses(left: range) -> Iterator[Tensor]:
        loaded = (machine.ahead if rcnn else map)(images, batches(groups, BATCH, left, seed))
        for step, (rows, pictures) in zip(left, loaded, strict=True):
            # Adam's first full steps throw deep networks off. Tuning ends at the frozen head's rate, to compare alike.
            for group, peak in zip(optimiser.param_groups, (rate, BACKBONE_RATE), strict=False) if deep else ():
                group["lr"] = peak * rate_share(step, steps, falls=not rcnn)
            if rcnn:
                boxes = [take("boxes", rows[frames[rows] == k]) for k in dict.fromkeys(frames[rows])]
                with machine.mixed_precision():
                    features = rcnn.features(rcnn.pyramid(pictures), boxes)
            else:
                features = take("pooled" if variant.pooled else "features", rows)
            if isinstance(head, VisibilityHead):
                loss = visibility_loss(
                    variant.loss, head.logits(features), take("visibility", rows), take("frame", rows)
                )
            else:
                with machine.mixed_precision():
                    loss = head.loss(features, take("masks", rows), take("visibility", rows))
            yield loss

    fit(learner, optimiser, losses, steps, _path(run, name, seed), clip=deep)


def load(run: Run, name: str, seed: int) -> Learner:
    learner = Learner(VARIANTS[name], run)
    learner.load_state_dict(restore(_path(run, name, seed)))
    return learner.to(run.machine.device).eval()


def trained_heads(run: Run, caches: Mapping[str, Cache], detector: RCNN) -> dict[str, list[Learner]]:
    """Every variant with every seed. Processes take whole jobs, so the batch is the same however many there are."""
    seeds = {name: variant.seeds(run.settings) for name, variant in VARIANTS.items()}
    for second in False, True:
        jobs = [(name, seed) for name in VARIANTS for seed in seeds[name] if VARIANTS[name].tune_backbone == second]
        for name, seed in run.machine.share(jobs):
            if not _path(run, name, seed).exists():
                train(run, name, seed, caches[VARIANTS[name].features], detector)
    return {name: [load(run, name, seed) for seed in seeds[name]] for name in VARIANTS}
