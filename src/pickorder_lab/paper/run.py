"""One run of the protocol: its settings, its frames and its folder."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from pickorder.errors import InputError
from pickorder.files import reading, write_atomically
from pickorder.model_folder import find_model
from pickorder.nn.rcnn import Shape
from pickorder_lab.frames import Sample
from pickorder_lab.machine import Machine

RUN_VERSION = 1
FRAMES_IN_A_PART = 64

# The settings that the detectors do not depend on, each with the files that do. Until those exist, it can change.
_RESULTS = "scores", "runtime.pt"
_OF_COMPACT = "features/compact", "heads/compact-*", *_RESULTS
DEPENDENTS = {
    "epochs": ("heads", "model", *_RESULTS),
    "amodal_epochs": ("heads/uoais-*", "heads/aisformer-*", *_RESULTS),
    "tune_epochs": ("heads/tuned-*", "scores"),
    "seeds": ("scores",),
    "costly_seeds": ("scores",),
    "timed_frames": ("runtime.pt",),
    "compact": _OF_COMPACT,
    "compact_weights": _OF_COMPACT,
}


@dataclass(frozen=True)
class Settings:
    """The options of `pickorder-lab paper`, which explains them."""

    shape: Shape
    start: str
    steps: int
    batch_size: int
    rate: float
    epochs: float
    amodal_epochs: float
    tune_epochs: float
    seeds: int
    costly_seeds: int
    timed_frames: int
    compact: str


@dataclass(frozen=True)
class Run:
    folder: Path
    settings: Settings
    train: Sequence[Sample]
    calibration: Sequence[Sample]
    test: Sequence[Sample]
    machine: Machine

    def claim_folder(self) -> None:
        """Refuse to mix this run's files with any others."""
        parts = self.train, self.calibration, self.test
        frames = [zlib.crc32("\n".join(sample.name for sample in part).encode()) for part in parts]
        record = {"format": "pickorder-paper-run", "version": RUN_VERSION, "frames": frames} | asdict(self.settings)
        weights = sorted(find_model(self.settings.compact).glob("*.onnx"))
        record["compact_weights"] = zlib.crc32(b"".join(path.read_bytes() for path in weights))
        path, text = self.folder / "run.json", json.dumps(record)
        if others := {*self.folder.glob("[!.]*")} - {path}:
            if not path.exists():
                raise InputError(f"{self.folder} holds other files ({min(others).name}); a run needs its own folder")
            with reading(path):
                earlier = dict(json.loads(path.read_bytes()))
            self._allow([name for name, value in json.loads(text).items() if earlier.get(name) != value])
        self.machine.meet()
        if self.machine.leads:
            write_atomically(path, text + "\n")
        self.machine.meet()

    def _allow(self, changed: Sequence[str]) -> None:
        refusal = f"{self.folder} holds a run with other {', '.join(changed)}. Repeat its command, or change --out"
        if not DEPENDENTS.keys() >= set(changed):
            raise InputError(refusal)
        if stale := {pattern for name in changed for pattern in DEPENDENTS[name] if any(self.folder.glob(pattern))}:
            raise InputError(f"{refusal}, or delete its {', '.join(sorted(stale))} to make them again")

    def parts(self, stage: str, count: int) -> dict[Path, range]:
        """The files of a stage that goes through `count` frames, each with its frames' numbers."""
        return {
            self.folder / stage / f"{first:07d}.pt": range(first, min(first + FRAMES_IN_A_PART, count))
            for first in range(0, count, FRAMES_IN_A_PART)
        }

    def parts_to_do(self, stage: str, count: int) -> Iterator[tuple[Path, range]]:
        """This process's share of those that are missing."""
        shared = self.machine.share(list(self.parts(stage, count).items()))
        return (part for part in shared if not part[0].exists())
