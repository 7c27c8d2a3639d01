"""The heads of UOAIS-Net (Back et al., 2022): visible mask, amodal mask and occlusion, each fed by those before it."""

from __future__ import annotations

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pickorder.nn.rcnn import AMODAL, VISIBLE
from pickorder_lab.frames import UNCOVERED


def _convs(*widths: int, first_stride: int = 1) -> nn.Sequential:
    layers = nn.Sequential()
    for k, (inputs, outputs) in enumerate(pairwise(widths)):
        layers.extend([nn.Conv2d(inputs, outputs, 3, 1 if k else first_stride, 1), nn.ReLU()])
    return layers


def _up(width: int) -> nn.Sequential:
    return nn.Sequential(nn.ConvTranspose2d(width, width, 2, 2), nn.ReLU())


class _Branch(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int = 1) -> None:
        super().__init__()
        self.fuse = _convs(inputs, inputs, inputs, width, width)
        self.guide = _convs(2 * width, 2 * width, 2 * width, width)
        self.refine = _convs(width, width, width, width, first_stride=stride)

    def forward(self, features: list[Tensor], box_features: Tensor) -> Tensor:
        return self.refine(self.guide(torch.cat([self.fuse(torch.cat(features, 1)), box_features], 1)))


class UOAISHeads(nn.Module):
    def __init__(self, width: int = 256) -> None:
        super().__init__()
        # The frozen detector's box head has no convolutions to share, so the one that is needed is learned here.
        self.box = nn.Sequential(nn.AvgPool2d(2), _convs(width, width), _up(width), _convs(width, width, width))
        self.visible, self.amodal = _Branch(width, width), _Branch(2 * width, width)
        self.occlusion = _Branch(3 * width, width, stride=2)
        self.to_visible, self.to_amodal = (nn.Sequential(_up(width), nn.Conv2d(width, 1, 1)) for _ in range(2))
        self.to_occluded = nn.Linear(width * 7**2, 2)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d) and layer.kernel_size == (3, 3):  # so deep a stack needs its gain kept
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def masks(self, features: Tensor) -> tuple[Tensor, list[Tensor], Tensor]:
        """(N, 2, 28, 28) logits of the visible and amodal masks, and the two inputs of the occlusion head."""
        box = self.box(features := features.contiguous(memory_format=torch.channels_last))
        visible = self.visible([features], box)
        amodal = self.amodal([features, visible], box)
        logits = torch.cat([self.to_visible(visible), self.to_amodal(amodal)], 1).float()
        return logits, [features, visible, amodal], box

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The masks' logits, and (N, 2) of being clear or occluded."""
        logits, chain, box = self.masks(features)
        return logits, self.to_occluded(self.occlusion(chain, box).flatten(1)).float()

    def loss(self, features: Tensor, masks: Tensor, visibility: Tensor) -> Tensor:
        logits, occluded_logits = self(features)
        occluded = (visibility <= UNCOVERED).long()
        clear_count, occluded_count = occluded.bincount(minlength=2).clamp(min=1)
        weights = torch.stack([occluded_count, clear_count]) / occluded_count
        of_masks = sum(F.binary_cross_entropy_with_logits(logits[:, k], masks[:, k]) for k in (VISIBLE, AMODAL))
        return of_masks + F.cross_entropy(occluded_logits, occluded, weights)
