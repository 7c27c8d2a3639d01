"""A grasp, the plan that holds grasps, and what a planner has to offer."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from pickorder.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from pickorder.frame import RGBD
    from pickorder.gripper import Gripper
    from pickorder.ranking import Instance, Ranking


def _check(poses: np.ndarray, scores: np.ndarray, widths_m: np.ndarray | None) -> None:
    if poses.shape[1:] != (4, 4):
        raise InputError(f"T_camera_grasp must be 4x4; got shape {poses.shape[1:]}")
    if scores.shape != (len(poses),) or (widths_m is not None and widths_m.shape != scores.shape):
        raise InputError(f"Each of the {len(poses)} poses takes one score and at most one width")
    if not (np.isfinite(poses).all() and np.isfinite(scores).all()):
        raise InputError("A grasp's pose and score must be finite")
    rotations = poses[:, :3, :3]
    skewed = np.abs(rotations.transpose(0, 2, 1) @ rotations - np.eye(3)).max((1, 2)) > 1e-2
    wrong = skewed | (np.linalg.det(rotations) < 0) | (np.abs(poses[:, 3] - (0, 0, 0, 1)).max(1) > 1e-6)
    if wrong.any():
        raise InputError(
            f"T_camera_grasp must be a rotation and a translation; got {poses[wrong][0].round(4).tolist()}"
        )
    if widths_m is not None and (wrong := ~((widths_m >= 0) & (widths_m <= 1))).any():
        raise InputError(f"width_m must be in metres, from 0 to 1; got {widths_m[wrong][0]}")


@dataclass(frozen=True, eq=False)
class Grasp:
    """One way to hold an object.

    Attributes:
        T_camera_grasp: 4x4 pose in the camera frame (x right, y down, z forward, metres). Its origin is midway
            between the finger ends or at the centre of the cup's lip, +z is the approach, +x the closing direction.
        score: Higher is better. Each planner has its own scale; it is not a probability.
        width_m: How far the jaws are open during the approach. None for a cup, or for fully open jaws.
    """

    T_camera_grasp: np.ndarray
    score: float
    width_m: float | None = None

    def __post_init__(self) -> None:
        widths_m = None if self.width_m is None else [self.width_m]
        vars(self).update(vars(self.from_arrays([self.T_camera_grasp], [self.score], widths_m)[0]))

    @classmethod
    def from_arrays(
        cls, T_camera_grasp: ArrayLike, scores: ArrayLike, widths_m: ArrayLike | None = None
    ) -> list[Grasp]:
        """Grasps from (N, 4, 4) poses, (N,) scores and (N,) widths. Much faster than making them one by one."""
        try:
            poses, scores = np.array(T_camera_grasp, dtype=np.float64), np.asarray(scores, dtype=np.float64)
            widths_m = None if widths_m is None else np.asarray(widths_m, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"A grasp is a 4x4 array, a score and a width in metres: {error}") from error
        if poses.size == scores.size == 0:
            return []
        _check(poses, scores, widths_m)
        poses.flags.writeable = False
        widths = [None] * len(poses) if widths_m is None else widths_m.tolist()
        grasps = [object.__new__(cls) for _ in poses]
        for grasp, pose, score, width_m in zip(grasps, poses, scores.tolist(), widths, strict=True):
            vars(grasp).update(T_camera_grasp=pose, score=score, width_m=width_m)
        return grasps

    @property
    def position_m(self) -> np.ndarray:
        """The origin, in the camera frame."""
        return self.T_camera_grasp[:3, 3]

    @property
    def approach(self) -> np.ndarray:
        """The unit vector along which the tool moves in."""
        return self.T_camera_grasp[:3, 2]

    @property
    def closing(self) -> np.ndarray:
        """The unit vector along which the jaws close."""
        return self.T_camera_grasp[:3, 0]

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON; `Grasp(**values)` reads them back."""
        return {"T_camera_grasp": self.T_camera_grasp.round(6).tolist(), "score": self.score, "width_m": self.width_m}

    def __repr__(self) -> str:
        width = "" if self.width_m is None else f", width_m={self.width_m:.3f}"
        position, approach = self.position_m.round(3).tolist(), self.approach.round(2).tolist()
        return f"Grasp(position_m={position}, approach={approach}, score={self.score:.3g}{width})"


class Skip(NamedTuple):
    """An instance that was passed over, and why."""

    instance: Instance
    reason: str


@dataclass(frozen=True, eq=False)
class Plan:
    """What `plan_grasps` found. It is false when there is no grasp.

    Attributes:
        target: The instance to take, or None.
        grasps: Its grasps, best first.
        skipped: The instances passed over before it.
        gripper: The tool that the grasps were checked for.
        reason: Why there is no target, or None if there is one.
    """

    target: Instance | None = None
    grasps: list[Grasp] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)
    gripper: Gripper | None = None
    reason: str | None = None

    def __bool__(self) -> bool:
        return bool(self.grasps)

    def to_dict(self, ranking: Ranking) -> dict[str, Any]:
        """Plain values for JSON. Instances are given by their index in `ranking`."""
        return {
            "target": None if self.target is None else ranking.at(self.target).rank,
            "grasps": [grasp.to_dict() for grasp in self.grasps],
            "skipped": [{"instance": ranking.at(one).rank, "reason": reason} for one, reason in self.skipped],
            "reason": self.reason,
        }


@runtime_checkable
class Planner(Protocol):
    """Anything that proposes grasps on one target, given the whole scene.

    Three members are optional. `gripper` names the tool that the planner's grasps are meant for, and serves when
    `plan_grasps` is given none. `with_gripper(gripper)` returns a planner for the tool that `plan_grasps` was given.
    `clear_bin` puts off an object whose best grasp scores less than `sure_score`.
    """

    def plan(self, rgbd: RGBD, target: Instance) -> Iterable[Grasp]: ...
