"""Resident memory over many frames, in a process that holds the plain install and nothing else."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import psutil

import pickorder

from .scene import Scene
from .timing import Row, fresh_process

FRAMES = 5000
SPANS = 5


def measure_memory(scenes: Sequence[Scene], model: str, frames: int) -> dict[str, Row]:
    """The most that was resident in each fifth of the run."""
    with fresh_process() as process:
        resident_mb = process.submit(_resident_mb, scenes, model, max(frames, SPANS)).result()
    spans = np.array_split(np.arange(len(resident_mb)), SPANS)
    return {f"frames {span[0] + 1} to {span[-1] + 1}": {"most_mb": float(resident_mb[span].max())} for span in spans}


def _resident_mb(scenes: Sequence[Scene], model: str, frames: int) -> np.ndarray:
    process, resident_mb = psutil.Process(), np.zeros(frames)
    for k in range(frames):
        # Shifted, so that the sizes of the arrays keep changing, as they do with a camera.
        old, shift = scenes[k % len(scenes)].rgbd, (k % 37, k % 41)
        frame = pickorder.RGBD(np.roll(old.rgb, shift, (0, 1)), np.roll(old.depth, shift, (0, 1)))
        masks = [one.mask for one in pickorder.rank_instances(frame, model=model)]
        resident_mb[k] = process.memory_info().rss / 1e6
        del masks
    return resident_mb
