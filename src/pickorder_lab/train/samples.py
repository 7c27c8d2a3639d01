"""Augmented batches, with the segmenter's targets."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator

from pickorder_lab.frames import LabelledFrame, Sample, as_sample

WHOLE = (240, 320)
CROP = (160, 208)
MAX_OBJECTS = 24
FOCAL_PX = 0.9 * WHOLE[1]


def make_batch(rng: Generator, frames: Sequence[Path | Sample], size: tuple[int, int]) -> dict[str, torch.Tensor]:
    samples = [make_sample(rng, as_sample(frame).read(), size) for frame in frames]
    return {key: torch.from_numpy(np.stack([sample[key] for sample in samples])) for key in samples[0]}


def _fitted(frame: LabelledFrame, zoom: float) -> LabelledFrame:
    """At `zoom` times the scale that the model runs at, which makes it at least WHOLE in size."""
    height, width = frame.labels.shape
    scale = zoom * max(WHOLE[0] / height, WHOLE[1] / width)
    if scale == 1:
        return frame
    rows, cols = (((np.arange(round(side * scale)) + 0.5) / scale).astype(int) for side in (height, width))
    rgb = cv2.resize(frame.rgb, (len(cols), len(rows)), interpolation=cv2.INTER_AREA)
    depth, labels, amodal = (a.take(rows, -2).take(cols, -1) for a in (frame.depth, frame.labels, frame.amodal))
    return LabelledFrame(rgb, depth, labels, amodal, frame.rests_on)


def _window(rng: Generator, labels: np.ndarray, size: tuple[int, int]) -> tuple[slice, slice]:
    """Mostly around an object, because that is where the difficulty is."""
    on_objects = np.argwhere(labels[::4, ::4]) * 4
    centre = rng.uniform(0, labels.shape)
    if len(on_objects) and rng.random() < 0.9:
        centre = (rng.choice(on_objects) + on_objects.mean(0)) / 2 + rng.normal(0, 12, 2)
    top, left = np.clip(centre - np.divide(size, 2), 0, np.subtract(labels.shape, size)).astype(int)
    return slice(top, top + size[0]), slice(left, left + size[1])


def _recoloured(rng: Generator, rgb: np.ndarray) -> np.ndarray:
    saturation = rng.uniform(0.35, 1.2) if rng.random() < 0.96 else 0.0
    channels = rng.permutation(3) if rng.random() < 0.5 else np.arange(3)
    mix = (saturation * np.eye(3)[channels] + (1 - saturation) / 3) * rng.uniform(0.92, 1.08, (3, 1))
    tone = np.linspace(0, 1, 256) ** rng.uniform(0.7, 1.4) * rng.uniform(0.7, 1.2) + rng.uniform(-0.03, 0.08)
    if rng.random() < 0.2:  # a hard tone curve, which loses both shadows and highlights
        tone = (tone - rng.uniform(0, 0.18)) * rng.uniform(1, 1.8)
    rgb = cv2.LUT(cv2.transform(rgb, mix), (255 * tone.clip(0, 1)).astype(np.uint8))
    if rng.random() < 0.3:  # cameras sharpen
        amount = rng.uniform(0.3, 1.2)
        rgb = cv2.addWeighted(rgb, 1 + amount, cv2.blur(rgb, (3, 3)), -amount, 0)
    return rgb


def _roughened(rng: Generator, depth: np.ndarray) -> np.ndarray:
    """Now and then as from a time-of-flight camera, whose pixels err independently, unlike the simulated sensor's."""
    if rng.random() < 0.9:
        return depth
    return depth * (1 + rng.uniform(0, 0.009) * rng.standard_normal(depth.shape, np.float32))


def varied(rng: Generator, frame: LabelledFrame) -> LabelledFrame:
    """The whole frame, perhaps mirrored, and as another camera might have taken it."""
    step = rng.choice([-1, 1])
    rgb, depth, labels = (np.ascontiguousarray(a[:, ::step]) for a in (frame.rgb, frame.depth, frame.labels))
    return LabelledFrame(
        _recoloured(rng, rgb), _roughened(rng, depth), labels, frame.amodal[..., ::step], frame.rests_on
    )


def make_sample(rng: Generator, frame: LabelledFrame, size: tuple[int, int]) -> dict[str, np.ndarray]:
    # A crop of a shrunken frame shows the surroundings too, as the model's first glance does.
    zoom = rng.uniform(size[0] / WHOLE[0], 0.8) if size == CROP and rng.random() < 0.15 else 1.0
    frame = _fitted(frame, zoom)
    window, step = _window(rng, frame.labels, size), rng.choice([-1, 1])
    rgb, depth, labels = (np.ascontiguousarray(a[window][:, ::step]) for a in (frame.rgb, frame.depth, frame.labels))
    amodal = frame.amodal[(slice(None), *window)][..., ::step]
    labels, near, wide = labels.astype(np.uint16), np.ones((3, 3), np.uint8), np.ones((5, 5), np.uint8)

    # Background is 0, which wraps round to the largest value and so drops out of the minimum.
    between = (cv2.dilate(labels, near) != cv2.erode(labels - 1, near) + 1) & (labels > 0)
    outline = cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, wide) > 0
    area_px = np.bincount(labels.ravel(), minlength=len(amodal) + 1)
    largest = np.argsort(-area_px[1:])[:MAX_OBJECTS]
    under, truth = np.zeros(size, bool), np.zeros((2, MAX_OBJECTS), np.float32)
    slots = np.zeros(len(area_px), np.uint8)
    for slot, k in enumerate(largest[area_px[1:][largest] > 0]):
        visible = labels == k + 1
        under |= visible & cv2.dilate((amodal[k] & ~visible).view(np.uint8), wide).view(bool)
        slots[k + 1] = slot + 1
        truth[:, slot] = area_px[k + 1] / np.count_nonzero(amodal[k] | visible), frame.bears[k]

    depth = _roughened(rng, depth)
    readings = depth[::4, ::4][depth[::4, ::4] > 0]
    typical = np.median(readings) * rng.uniform(0.9, 1.1) if len(readings) else 1
    return {
        "rgb": _recoloured(rng, rgb),
        "depth": (depth[None] / np.float32(typical)).astype(np.float32),
        "focal_px": np.full((1, 1, 1), zoom * FOCAL_PX * np.exp(rng.uniform(-0.2, 0.3)), np.float32),
        "maps": np.stack([labels > 0, between, under]),
        "outline": outline,
        "slots": slots[labels[2::4, 2::4]],
        "truth": truth,
    }
