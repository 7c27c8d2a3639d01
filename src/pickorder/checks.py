"""Turn what callers pass into numbers and arrays, or say what is wrong with it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pickorder.errors import InputError

MAX_PIXELS = 50_000_000  # an 8K frame has 33 million
FARTHEST_M = 20.0  # no robot cell is this big, but most are when given in millimetres


def as_number(value: Any, name: str) -> float:
    """A finite float."""
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{name} must be a finite number; got {value!r:.60}")
    return number


def as_array(value: Any, name: str) -> np.ndarray:
    """A numeric array, without a copy where possible. Takes lists, PIL images and torch tensors too."""
    try:
        if hasattr(value, "detach"):
            value = value.detach().cpu()
            value = value.float() if str(value.dtype) == "torch.bfloat16" else value  # which NumPy lacks
        array = np.asarray(value.filled(0) if hasattr(value, "filled") else value)
    except (TypeError, ValueError, RuntimeError, OSError) as error:
        raise InputError(f"{name} cannot be read as an array: {error}") from error
    if array.dtype.kind not in "buif":
        raise InputError(f"{name} must be an array of numbers; got {value!r:.60}")
    return array


def as_mask(value: Any, shape: tuple[int, int], name: str) -> np.ndarray:
    """An (H, W) bool array, true where `value` is not 0."""
    array = as_array(value, name)
    if array.shape != shape:
        raise InputError(f"{name} must have the frame's shape {shape}; got {array.shape}")
    if array.dtype == bool:
        return array
    mask = array != 0
    if array.dtype.kind == "f" and not np.isin(array[mask], (1, 255)).all():
        raise InputError(f"{name} holds values other than 0 and 1. If they are scores, threshold them: scores > 0.5")
    return mask


def as_pose(value: Any, name: str) -> np.ndarray:
    """A read-only 4x4 rigid transform, in metres."""
    pose = as_array(value, name).astype(np.float64)
    if pose.shape != (4, 4) or not np.isfinite(pose).all():
        raise InputError(f"{name} must be a finite 4x4 array; got {pose.tolist()!s:.200}")
    rotation = pose[:3, :3]
    skew = max(np.abs(rotation.T @ rotation - np.eye(3)).max(), np.abs(pose[3] - (0, 0, 0, 1)).max())
    if skew > 1e-2 or np.linalg.det(rotation) < 0:
        raise InputError(f"{name} must be a rotation and a translation; got {pose.round(4).tolist()}")
    if np.abs(pose[:3, 3]).max() > FARTHEST_M:
        raise InputError(f"{name} moves by {pose[:3, 3].round(1).tolist()}. Its translation must be in metres")
    return read_only(pose)


def check_pixels(width: int, height: int, name: str) -> None:
    """Refuse an image without pixels, or with more than the limit."""
    if not 0 < width * height <= MAX_PIXELS:
        raise InputError(f"{name} is {width}x{height}; an image must have from 1 to {MAX_PIXELS:,} pixels")


def read_only(array: np.ndarray) -> np.ndarray:
    """The same array, locked, so that a cached result cannot be changed by accident."""
    array.flags.writeable = False
    return array
