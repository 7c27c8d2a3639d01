"""Labelled frames, the folders that the simulator writes them in, and their division into training stages."""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from pickorder.errors import InputError

FORMAT_VERSION = 1
WHOLE_IOU = 0.7  # for a mask to count as the whole of an object
UNCOVERED = 0.95  # the visibility of a top-layer object
STAGES = {"segmenter": range(20), "head": range(20, 24), "calibration": range(24, 25)}


@dataclass(frozen=True)
class LabelledFrame:
    rgb: np.ndarray
    depth: np.ndarray  # uint16 mm, 0 where missing
    labels: np.ndarray  # 0 for background, k + 1 for object k
    amodal: np.ndarray  # (N, H, W)
    rests_on: np.ndarray | None  # [a, b]: b bears part of a's weight

    @cached_property
    def amodal_area_px(self) -> np.ndarray:
        return np.array([max(np.count_nonzero(mask), 1) for mask in self.amodal])

    @cached_property
    def area_px(self) -> np.ndarray:
        return np.bincount(self.labels.ravel(), minlength=len(self.amodal) + 1)[1:]

    @cached_property
    def visibility(self) -> np.ndarray:
        return self.area_px / self.amodal_area_px

    @cached_property
    def bears(self) -> np.ndarray:
        """Whether each object is known to bear another's weight."""
        return np.zeros(len(self.amodal), bool) if self.rests_on is None else np.any(self.rests_on, axis=0)

    @cached_property
    def hidden_share(self) -> np.ndarray:
        """[a, b]: the share of object b that object a hides."""
        count = len(self.amodal)
        seen = np.reshape([np.bincount(self.labels[m], minlength=count + 1)[1:] for m in self.amodal], (count, count))
        return seen.T / self.amodal_area_px * (1 - np.eye(count))


@dataclass(frozen=True)
class Sample:
    """A frame that has not been read yet. It can be pickled."""

    name: str
    arrangement: str  # views of one arrangement are not independent
    read: Callable[[], LabelledFrame]


Frame = TypeVar("Frame", Path, Sample)


def frame_folders(folder: Path) -> list[Path]:
    return [path.parent for path in sorted(folder.glob("[!.]*/amodal.npz"))]


def find_frames(folders: Sequence[Path]) -> list[Path]:
    paths = [path for folder in folders for path in frame_folders(folder)]
    if not paths:
        raise InputError(f"no labelled frames in {', '.join(map(str, folders))}; `pickorder-lab simulate` writes them")
    return paths


def as_sample(frame: Path | Sample) -> Sample:
    """A path is a frame's folder, named ARRANGEMENT_VIEW."""
    if isinstance(frame, Sample):
        return frame
    return Sample(frame.name, frame.name.rsplit("_", 1)[0], partial(read_labelled, frame))


def arrangement(frame: Path | Sample) -> str:
    return as_sample(frame).arrangement


def split(frames: Sequence[Frame], stage: str) -> list[Frame]:
    """The frames of one training stage. Each stage meets only arrangements that the earlier ones never saw."""
    names = list(map(arrangement, frames))
    slots = {name: zlib.crc32(name.encode()) % 25 for name in names}
    if len(slots) < len(STAGES):
        raise InputError(f"these frames show {len(slots)} arrangements, and it takes {len(STAGES)} to hold some out")
    if not all(set(slots.values()) & set(kept) for kept in STAGES.values()):
        # Chance left a stage empty, so deal the arrangements out, from the last stage down.
        last_first = sorted(slots, key=lambda name: (-slots[name], name))
        slots = {name: 24 - 25 * k // len(slots) for k, name in enumerate(last_first)}
        slots[last_first[1]] = max(slots[last_first[1]], STAGES["head"].start)
    return [frame for frame, name in zip(frames, names, strict=True) if slots[name] in STAGES[stage]]


def read_labelled(folder: Path) -> LabelledFrame:
    try:
        rgb = np.array(Image.open(next(folder.glob("rgb.*"), folder / "rgb.jpg")).convert("RGB"))
        depth, labels = (np.array(Image.open(folder / name)) for name in ("depth.png", "visible.png"))
        amodal = np.load(folder / "amodal.npz")["masks"]
        truth = json.loads(path.read_text()) if (path := folder / "scene.json").exists() else {}
    except Exception as error:  # each decoder has errors of its own
        raise InputError(f"cannot read the labelled frame {folder}: {error}") from error
    if {rgb.shape[:2], labels.shape, amodal.shape[1:]} != {depth.shape} or labels.max() > len(amodal):
        raise InputError(
            f"{folder} needs one-channel depth and labels of the picture's size, and a mask for each label"
        )
    amodal = amodal.astype(bool) | (labels == np.arange(1, len(amodal) + 1)[:, None, None])
    if truth.get("version", FORMAT_VERSION) > FORMAT_VERSION:
        raise InputError(f"{folder} has format {truth['version']}, from a later pickorder; upgrade to read it")
    rests_on = np.zeros((len(amodal),) * 2, bool)
    for above, below in truth.get("rests_on", ()):
        rests_on[above - 1, below - 1] = True
    return LabelledFrame(rgb, depth, labels, amodal, rests_on if "rests_on" in truth else None)
