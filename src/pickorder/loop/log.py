"""The loop's log: a folder of frames, and one line for each decision, on disk before the robot acts on it."""

from __future__ import annotations

import json
import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pickorder.errors import InputError, WriteError
from pickorder.files import PathLike, read_frame, reading, write_frame, write_image
from pickorder.frame import RGBD
from pickorder.loop.types import Outcome, Stop, StopReason
from pickorder.ranking import Ranking
from pickorder.region import Box

LOG_VERSION = 1
_FORMAT, _LINES = "pickorder-log", "log.jsonl"


def check_log_folder(folder: PathLike | None) -> None:
    """Refuse a folder that is in use. Call it before connecting, if connecting disturbs the robot."""
    if folder is not None and Path(folder).is_dir() and any(Path(folder).iterdir()):
        raise WriteError(f"{folder} is not empty; each run's log needs a folder of its own")


class LogWriter:
    """Writes a log into a new or empty folder. With no folder it writes nothing."""

    def __init__(self, folder: PathLike | None) -> None:
        self._folder = None if folder is None else Path(folder)
        self._frames = 0
        check_log_folder(folder)
        self.note("start", format=_FORMAT, version=LOG_VERSION)

    def note_frame(self, frame: RGBD, region: Box) -> None:
        if self._folder:
            self._frames += 1
            write_frame(self._folder / _frame_name(self._frames), frame)
            self.note("frame", T_camera_region=region.T_camera_box, region_size_m=region.size_m)

    def note_ranking(self, ranking: Ranking) -> None:
        if self._folder:
            write_image(self._folder / f"{_frame_name(self._frames)}.labels.png", ranking.labels)
            self.note("ranking", ranking=ranking.to_dict())

    def note(self, event: str, **values: Any) -> None:
        if not self._folder:
            return
        line = json.dumps({"event": event, "time_s": time.time(), **values}, default=lambda array: array.tolist())
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with (self._folder / _LINES).open("a", encoding="utf-8") as file:
                file.write(line + "\n")
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise WriteError(f"Cannot write the log in {self._folder}: {error.strerror}") from error


@dataclass
class LoggedLook:
    """One frame and what was decided from it. Whatever the run did not get to is None.

    Attributes:
        folder: The frame's folder, which `pickorder rank` reads.
        region: The bin in that frame's camera frame.
        ranking, plan: As their `to_dict` gave them.
        T_base_grasp: The pick that was sent to the robot.
    """

    folder: Path
    region: Box
    ranking: dict[str, Any] | None = None
    plan: dict[str, Any] | None = None
    T_base_grasp: np.ndarray | None = None
    outcome: Outcome | None = None
    timings_s: dict[str, float] | None = None

    @property
    def frame(self) -> RGBD:
        return read_frame(self.folder)


@dataclass
class Log:
    """A run's looks, in order, and why it ended. `stop` is None if the process died first."""

    looks: list[LoggedLook] = field(default_factory=list)
    stop: Stop | None = None


def read_log(folder: PathLike) -> Log:
    """Read what `clear_bin(log=folder)` wrote. `rank_instances(look.frame, region=look.region)` ranks a look again."""
    path, log = Path(folder) / _LINES, Log()
    with reading(path):
        *lines, _ = path.read_bytes().split(b"\n")  # a crash can leave the last line unfinished
        header, *entries = [json.loads(line) for line in lines] or [{}]
        if (header.get("format"), header.get("version")) != (_FORMAT, LOG_VERSION):
            raise InputError(f"its version is {header.get('version')!r}; this pickorder reads {LOG_VERSION}")
        for entry in entries:
            match entry["event"]:
                case "frame":
                    region = Box(entry["T_camera_region"], entry["region_size_m"])
                    log.looks.append(LoggedLook(path.parent / _frame_name(len(log.looks) + 1), region))
                case "ranking":
                    log.looks[-1].ranking = entry["ranking"]
                case "plan":
                    log.looks[-1].plan = entry["plan"]
                case "pick":
                    log.looks[-1].T_base_grasp = np.array(entry["T_base_grasp"])
                case "outcome":
                    log.looks[-1].outcome, log.looks[-1].timings_s = Outcome(entry["outcome"]), entry["timings_s"]
                case "stop":
                    log.stop = Stop(StopReason(entry["reason"]), entry["message"])
    return log


def _frame_name(number: int) -> str:
    return f"frame-{number:04d}"
