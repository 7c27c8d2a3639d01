"""What `clear_bin` needs from a camera and a robot, and what it reports."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, Protocol

import numpy as np

from pickorder.frame import RGBD
from pickorder.grasp import Grasp, Plan
from pickorder.ranking import Instance, Ranking


class _Words(str, Enum):
    def __str__(self) -> str:
        return self.value


class Outcome(_Words):
    """How an attempt went. Each compares equal to its words: `attempt.outcome == "picked"`."""

    PICKED = "picked"  # held all the way to the drop pose
    MISSED = "missed"  # the tool closed on nothing
    DROPPED = "dropped"  # held, then lost on the way
    BLOCKED = "blocked"  # the tool met something before it reached the grasp
    DRY_RUN = "dry run"  # nothing moved
    FAULT = "fault"  # the robot failed part way, and may still hold the object


class StopReason(_Words):
    """Why the loop ended."""

    EMPTY = "empty"
    RETRIEVED = "retrieved"
    NOTHING_GRASPABLE = "nothing graspable"
    CANNOT_SEE = "cannot see"
    TARGET_LOST = "target lost"
    ATTEMPT_LIMIT = "attempt limit"
    ROBOT_FAULT = "robot fault"
    DRY_RUN = "dry run"
    INTERRUPTED = "interrupted"  # by Ctrl-C, an error, or leaving the `for` loop


class Stop(NamedTuple):
    """Why the loop ended: a `StopReason`, and the cause in words."""

    reason: StopReason
    message: str

    @property
    def succeeded(self) -> bool:
        return self.reason in (StopReason.EMPTY, StopReason.RETRIEVED, StopReason.DRY_RUN)

    def __str__(self) -> str:
        return f"{self.reason}: {self.message}"


@dataclass(frozen=True, eq=False)
class Pick:
    """A grasp in the robot's terms.

    Attributes:
        T_base_grasp: The grasp's pose in the base frame, with the axes of `Grasp`.
        width_m: How far to open the jaws first. None for a cup, or for fully open jaws.
        pile_top_m: The height, in the base frame, of the rim or of the pile if that is higher.
    """

    T_base_grasp: np.ndarray
    width_m: float | None
    pile_top_m: float


class Camera(Protocol):
    def capture(self) -> RGBD:
        """A metric frame taken after this call, with `T_base_camera`, and `time_s` as `time.time()` if known.

        Raises:
            CameraError: There is no such frame.
        """


class Robot(Protocol):
    """Each method returns with the arm at rest, or raises `RobotError`."""

    def look(self) -> None:
        """Go to where the camera sees the whole bin and none of the arm."""

    def refusal(self, pick: Pick) -> str | None:
        """Why this pick must not or cannot be made, in a few words, or None if it can. Nothing moves."""

    def pick(self, pick: Pick) -> Outcome:
        """Grasp, carry and put down."""

    def stop(self) -> None:
        """Stop at once and keep hold of what is held. Never raises."""


@dataclass(frozen=True, eq=False)
class Attempt:
    """One look and one pick.

    Attributes:
        number: From 1.
        plan: Its first grasp is the one that was tried; `skipped` holds the objects passed over.
        pick: That grasp in the base frame.
        timings_s: Seconds spent to "look", "rank", "plan" and "pick".
        goal: When retrieving, the instance that is the target in this frame.
    """

    number: int
    ranking: Ranking
    plan: Plan
    pick: Pick
    outcome: Outcome
    timings_s: dict[str, float]
    goal: Instance | None = None

    @property
    def frame(self) -> RGBD:
        return self.ranking.rgbd

    @property
    def instance(self) -> Instance:
        """The object that the robot went for."""
        assert self.plan.target is not None
        return self.plan.target

    @property
    def grasp(self) -> Grasp:
        return self.plan.grasps[0]

    def __str__(self) -> str:
        x, y, z = self.pick.T_base_grasp[:3, 3]
        which = f"object {self.instance.rank + 1} of {len(self.ranking)}"
        return f"attempt {self.number}: {which} at ({x:.3f}, {y:.3f}, {z:.3f}) m, {self.outcome}"
