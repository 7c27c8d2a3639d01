"""The compact model's segmenter: one pass from colour and depth to per-pixel evidence about objects."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pickorder.pooling import EMBEDDING_UNIT_PX
from pickorder.tally import EMBEDDING, FEATURES


class Outputs(NamedTuple):
    """Image sides are multiples of 16.

    Attributes:
        maps: (B, 3, H, W) logits: on an object; where two objects meet; where an object passes under something.
        embedding: (B, EMBEDDING, H/4, W/4), less than 1 from its mean within one object and more between two.
        features: (B, FEATURES, H/4, W/4), for the head.
        distance_px: (B, 1, H, W), as `depth_features` gives it.
    """

    maps: Tensor
    embedding: Tensor
    features: Tensor
    distance_px: Tensor


def _up(x: Tensor, factor: int) -> Tensor:
    return F.interpolate(x, scale_factor=factor, mode="bilinear")


def _doubled(x: Tensor) -> Tensor:
    if not torch.jit.is_tracing():
        return F.interpolate(x, scale_factor=2)
    # ONNX Runtime resizes 8-bit images byte by byte, but gathers whole pixels.
    rows, cols = (torch.arange(2 * side) // 2 for side in x.shape[2:])
    return x.permute(0, 2, 3, 1).index_select(2, cols).index_select(1, rows).permute(0, 3, 1, 2)


def depth_features(depth: Tensor, focal_px: Tensor) -> tuple[Tensor, Tensor]:
    """Seven channels that do not depend on the depth's unit, and the distance that they are derived from.

    focal_px x log(depth) measures distance in pixel widths, so its slope is the surface's. Holes (depth 0) are
    filled from coarser means. `depth` must be about 1 where it is typical: the largest holes get that value.
    """
    valid = (depth > 0).to(depth.dtype)
    measured_px = torch.log(depth + (1 - valid)) * focal_px
    fine = F.avg_pool2d(torch.cat([measured_px, valid], 1), 4)
    coarse = F.avg_pool2d(fine, 4)
    wide = F.avg_pool2d(coarse, 5, 1, 2)

    def mean(level: Tensor, fallback_px: Tensor | float) -> Tensor:
        return (level[:, :1] + 0.01 * fallback_px) / (level[:, 1:] + 0.01)

    wide_px = mean(wide, 0.0)
    coarse_px = _up(mean(coarse, wide_px), 4)
    fine_px = mean(fine, coarse_px)
    near_px = _up(fine_px, 4)
    distance_px = measured_px + (1 - valid) * near_px

    padded_px = F.pad(distance_px, (1, 1, 1, 1), mode="replicate")
    slope_x = padded_px[..., 1:-1, 2:] - padded_px[..., 1:-1, :-2]
    slope_y = padded_px[..., 2:, 1:-1] - padded_px[..., :-2, 1:-1]
    scale = torch.rsqrt(slope_x * slope_x + slope_y * slope_y + 6)
    relief = [(near_px, 0.5), (_up(coarse_px, 4), 0.15), (_up(wide_px, 16), 0.03)]
    channels = [slope_x * scale, slope_y * scale, 4 * scale - 1, 1 - valid]
    channels += [torch.tanh((distance_px - around_px) * gain) for around_px, gain in relief]
    return torch.cat(channels, 1), distance_px


def _conv(inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, size, stride, dilation * ((size - 1) // 2), dilation, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class _Block(nn.Module):
    """ResNet's basic block, under timm's parameter names so that ImageNet weights load."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> None:
        super().__init__()
        self.conv1, self.bn1 = _conv(inputs, outputs, 3, stride, dilation)
        self.conv2, self.bn2 = _conv(outputs, outputs, 3, 1, 2 * dilation if dilation > 1 else 1)
        self.downsample = _conv(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x))))) + self.downsample(x))


class _Merge(nn.Module):
    """Doubles the resolution and brings in the encoder's features of that size."""

    def __init__(self, coarse: int, skip: int, outputs: int) -> None:
        super().__init__()
        self.coarse, self.skip, self.mix = _conv(coarse, outputs, 1), _conv(skip, outputs, 1), _conv(outputs, outputs)

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        x = F.relu(_doubled(self.coarse(coarse)) + self.skip(skip))
        return F.relu(self.mix(x) + x)


class Segmenter(nn.Module):
    """A thinned ResNet-18 with a second stem for depth, dilated context, and a light decoder back to full size."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = _conv(3, 64, 7, 2)
        self.detail, self.detail_down = _conv(10, 32, 4, 2), _conv(32, 64, 3, 2)
        self.layer1 = nn.Sequential(_Block(64, 64))
        self.layer2 = nn.Sequential(_Block(64, 128, 2), _Block(128, 128))
        self.layer3 = nn.Sequential(_Block(128, 256, 2), _Block(256, 256))
        self.context = nn.Sequential(_conv(256, 128, 1), nn.ReLU(), _Block(128, 128, dilation=2))
        self.to_eighth, self.to_quarter = _Merge(128, 128, 96), _Merge(96, 64, FEATURES)
        self.to_half = _Merge(FEATURES, 32, 16)
        self.maps = nn.Conv2d(16, 3 * 4, 3, padding=1)
        self.embedding = nn.Conv2d(FEATURES, EMBEDDING, 1)

    def forward(self, rgb: Tensor, depth: Tensor, focal_px: Tensor) -> Outputs:
        """rgb is (B, H, W, 3) uint8, depth (B, 1, H, W) and focal_px (B, 1, 1, 1)."""
        colour = (rgb.permute(0, 3, 1, 2).float() - 115) / 58
        shape, distance_px = depth_features(depth, focal_px)
        half = F.relu(self.detail(torch.cat([0.5 * colour, shape], 1)))
        quarter = F.max_pool2d(F.relu(self.bn1(self.conv1(colour))), 3, 2, 1)
        quarter = self.layer1(F.relu(quarter + self.detail_down(half)))
        eighth = self.layer2(quarter)
        features = self.to_quarter(self.to_eighth(self.context(self.layer3(eighth)), eighth), quarter)
        maps = F.pixel_shuffle(self.maps(self.to_half(features, half)), 2)

        # Position is part of the embedding, so that two identical parts differ without the network's help.
        ones = torch.ones_like(depth[:, :, ::4, ::4]) * (4 / EMBEDDING_UNIT_PX)
        position = F.pad(torch.cat([ones.cumsum(3), ones.cumsum(2)], 1), (0, 0, 0, 0, 0, EMBEDDING - 2))
        return Outputs(maps.float(), self.embedding(features).float() + position, features.float(), distance_px)
