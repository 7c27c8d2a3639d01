"""What the segmenter is taught."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pickorder.nn.segmenter import Segmenter
from pickorder.tally import FEATURES

from .samples import MAX_OBJECTS


def _bce(logits: Tensor, targets: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, targets, reduction="none")


def _dice(p: Tensor, targets: Tensor, dims: tuple[int, ...]) -> Tensor:
    return 1 - (2 * (p * targets).sum(dims) + 1) / ((p * p).sum(dims) + targets.sum(dims) + 1)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / (weights.sum() + 1)


class SegmenterLoss(nn.Module):
    """The segmenter with a throwaway probe, which makes its features carry visibility and support for the head."""

    def __init__(self, segmenter: Segmenter) -> None:
        super().__init__()
        self.segmenter, self.probe = segmenter, nn.Linear(FEATURES, 2)

    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        evidence = self.segmenter(batch["rgb"], batch["depth"], batch["focal_px"])
        with torch.autocast(batch["rgb"].device.type, enabled=False):
            logits, targets, outline = evidence.maps, batch["maps"].float(), batch["outline"].float()
            on_object, errors = targets[:, 0], _bce(logits, targets)
            edge_dice = _dice(logits[:, 1].sigmoid() * on_object, targets[:, 1], (0, 1, 2))

            slots = torch.arange(1, MAX_OBJECTS + 1, device=logits.device)[:, None]
            member = (batch["slots"].flatten(1)[:, None] == slots).float()  # (B, objects, pixels)
            area = member.sum(2)
            pool, weight = member / area.clamp(min=1)[..., None], area.sqrt()
            embedding = evidence.embedding.flatten(2)
            centres = pool @ embedding.mT
            squared = centres.square().sum(2, True) - 2 * centres @ embedding + embedding.square().sum(1, True)
            belongs = 5 * (1 - (squared.clamp(min=0) + 0.01).sqrt())
            seen = member.sum(1, keepdim=True)
            spread = (_bce(belongs, member) * seen).sum(2) / (area + 20)

            visibility, bears = self.probe(pool @ evidence.features.flatten(2).mT).unbind(2)
            probed = (visibility.sigmoid() - batch["truth"][:, 0]).abs() + 0.1 * _bce(bears, batch["truth"][:, 1])
            return {
                "object": 2 * (errors[:, 0] * (1 + 2 * outline)).mean(),
                "edge": 3 * _mean(errors[:, 1] * (1 + targets[:, 1]), on_object) / 2 + edge_dice,
                "under": 0.6 * _mean(errors[:, 2], on_object * (outline + 0.05)),
                "embedding": _mean(_dice(belongs.sigmoid() * seen, member, (2,)) + 0.25 * spread, weight),
                "probe": _mean(probed, weight),
            }
