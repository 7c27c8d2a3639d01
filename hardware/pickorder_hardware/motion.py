"""The pick motion, over any arm and hand. Every pose is checked before the first one is sent."""

from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
from scipy.spatial.transform import Rotation

from pickorder.errors import RobotError
from pickorder.loop import Outcome, Pick
from pickorder.poses import HALF_TURN

from .cell import MOST_TURN_DEG, Cell, VacuumSettings
from .poses import angle_deg, between, distance_m, is_near, pose_text

_STANDOFF_M = 0.04  # of slow approach; within the run that the collision check has found free
_EARLY_M = 0.015  # a contact this far before the grasp is with something else
_GUARDED_M_S = 0.1  # at most, whatever the travel speed: the arm presses on while it senses a contact and brakes
_CHECK_EVERY_M = 0.15


class Arm(Protocol):
    """Poses are T_base_tcp. Any method but `stop` may raise `RobotError`."""

    def pose(self) -> np.ndarray: ...

    def can_reach(self, T_base_tcp: np.ndarray) -> bool: ...

    def move(self, T_base_tcp: np.ndarray, speed_m_s: float, acceleration_m_s2: float, until_contact: bool) -> bool:
        """Move in a line and come to rest. True if contact ended the move."""

    def wait(self, duration_s: float) -> None: ...

    def stop(self) -> None: ...


class Hand(Protocol):
    def open(self, width_m: float | None = None) -> None:
        """Let go. Jaws open to this width, or fully."""

    def grip(self) -> None: ...

    def is_holding(self) -> bool: ...


class Route(NamedTuple):
    """The poses of one pick, in order."""

    above: np.ndarray
    standoff: np.ndarray
    grasp: np.ndarray
    lift: np.ndarray
    turn: np.ndarray
    over_drop: np.ndarray
    drop: np.ndarray


def plan_route(cell: Cell, pick: Pick) -> Route:
    """Straight down to the standoff, in along the approach, straight up, and across at transit height."""
    look, drop = cell.motion.T_base_look, cell.motion.T_base_drop
    grasp = np.array(pick.T_base_grasp)
    if isinstance(cell.gripper, VacuumSettings):  # a cup may spin freely: tilt the tool, and do not turn it
        tilt = Rotation.align_vectors([grasp[:3, 2], look[:3, 0]], [look[:3, 2], look[:3, 0]], [1e9, 1])[0]
        grasp[:3, :3] = tilt.as_matrix() @ look[:3, :3]
        end = _advanced(grasp, cell.gripper.press_m)
    else:
        end = grasp = min(grasp, grasp @ HALF_TURN, key=lambda T: angle_deg(T, look))
    standoff, z_m = _advanced(grasp, -_STANDOFF_M), cell.transit_z_m(pick.pile_top_m)
    turn = lift = _raised(end, z_m)
    if angle_deg(grasp, look) + angle_deg(look, drop) > MOST_TURN_DEG:  # the short way round could wind the wrist up
        turn = lift.copy()
        turn[:3, :3] = look[:3, :3]
    return Route(_raised(standoff, z_m), standoff, end, lift, turn, _raised(drop, z_m), drop)


def broken_rule(cell: Cell, route: Route) -> str | None:
    """The cell file's objection to a route, if any. The workspace is convex, so it holds the lines too."""
    if not -route.grasp[2, 2] >= np.cos(np.radians(cell.motion.max_tilt_deg)):
        return f"tilted more than {cell.motion.max_tilt_deg:g} degrees"
    if not all(cell.workspace.contains(T[:3, 3]) for T in route):
        return "outside the workspace"
    return None


class Picker:
    """The `Robot` that `clear_bin` drives."""

    def __init__(self, cell: Cell, arm: Arm, hand: Hand) -> None:
        self.cell, self.arm, self.hand = cell, arm, hand
        self._transit_z_m = cell.transit_z_m()
        self._accepted: Pick | None = None
        self._started = False

    def look(self) -> None:
        if not self._started:  # after a fault, what is still held would be dragged along, and the bin called empty
            self._require_empty_hand()
        self._started = True
        here, look = self.arm.pose(), self.cell.motion.T_base_look
        if is_near(here, look, 0.002, 1.0):
            return
        if not self.cell.workspace.contains(here[:3, 3]):
            raise RobotError(f"The tool is outside the workspace, at {pose_text(here)}. Jog it inside first.")
        if angle_deg(here, look) > MOST_TURN_DEG:
            raise RobotError("The tool is half a turn from motion.look_pose and could turn either way. Jog it nearer.")
        path = [_raised(here, self._transit_z_m), _raised(look, self._transit_z_m), look]
        if not self._reaches([here, *path]):
            raise RobotError(f"The way from {pose_text(here)} to motion.look_pose is out of the arm's reach.")
        self._travel(*path[:-1])
        if self._descend(look, self.cell.motion.travel_speed_m_s):  # a wrist camera's pose can be inside a heap
            raise RobotError("The tool met something on its way down to motion.look_pose. Clear it, or raise the pose.")

    def refusal(self, pick: Pick) -> str | None:
        route = plan_route(self.cell, pick)
        if rule := broken_rule(self.cell, route):
            return rule
        likeliest = route.over_drop, route.lift, route.grasp  # to fail; each question takes the controller a few cycles
        if not (all(map(self.arm.can_reach, likeliest)) and self._reaches([*self._way_out(route), *route])):
            return "out of the arm's reach"
        self._accepted = pick
        return None

    def pick(self, pick: Pick) -> Outcome:
        if pick is not self._accepted and (refusal := self.refusal(pick)):
            raise RobotError(f"The grasp at {pose_text(pick.T_base_grasp)} is {refusal}.")
        self._require_empty_hand()
        route, motion = plan_route(self.cell, pick), self.cell.motion
        self._transit_z_m = self.cell.transit_z_m(pick.pile_top_m)
        self.look()
        self.hand.open(pick.width_m)
        self._travel(*self._way_out(route), route.above)
        if self._descend(route.standoff, motion.travel_speed_m_s):
            self._travel(route.above)
            return Outcome.BLOCKED
        self._descend(route.grasp, motion.approach_speed_m_s)
        if (pick.T_base_grasp - self.arm.pose())[:3, 3] @ route.grasp[:3, 2] > _EARLY_M:
            self._travel(route.standoff, route.above)
            return Outcome.BLOCKED
        self.hand.grip()
        if not self.hand.is_holding():
            self.hand.open(pick.width_m)
            self._travel(route.standoff, route.above)
            return Outcome.MISSED
        return self._carry(route)

    def stop(self) -> None:
        self.arm.stop()

    def _require_empty_hand(self) -> None:
        if self.hand.is_holding():
            raise RobotError("The gripper already holds something. Take it out, then start again.")

    def _carry(self, route: Route) -> Outcome:
        motion = self.cell.motion
        free = between(self.arm.pose(), route.lift, _STANDOFF_M / max(distance_m(route.grasp, route.lift), _STANDOFF_M))
        self.arm.move(free, 2 * motion.approach_speed_m_s, motion.acceleration_m_s2, False)  # ease it out of the pile
        for leg in [route.lift], [route.turn, route.over_drop]:
            self._travel(*leg)
            self.arm.wait(0.1)
            if not self.hand.is_holding():
                self.hand.open()
                return Outcome.DROPPED
        self._descend(route.drop, motion.travel_speed_m_s)  # stops early on what was put down before
        self.hand.open()
        self._travel(route.over_drop)
        return Outcome.PICKED

    def _way_out(self, route: Route) -> list[np.ndarray]:
        return [_raised(self.cell.motion.T_base_look, route.over_drop[2, 3])]

    def _travel(self, *path: np.ndarray) -> None:
        for T in path:
            if not is_near(self.arm.pose(), T, 0.001, 0.5):
                self.arm.move(T, self.cell.motion.travel_speed_m_s, self.cell.motion.acceleration_m_s2, False)

    def _descend(self, T: np.ndarray, speed_m_s: float) -> bool:
        if is_near(self.arm.pose(), T, 0.001, 0.5):
            return False
        return self.arm.move(T, min(speed_m_s, _GUARDED_M_S), self.cell.motion.acceleration_m_s2, True)

    def _reaches(self, path: list[np.ndarray]) -> bool:
        """Two poses in reach can have a line between them that is not, so long lines are sampled."""
        for start, end in pairwise(path):
            count = 0 if np.array_equal(start, end) else int(distance_m(start, end) / _CHECK_EVERY_M) + 1
            if not all(self.arm.can_reach(between(start, end, (k + 1) / count)) for k in range(count)):
                return False
        return True


class DryRun:
    """A `Robot` that applies the cell file's rules, prints the poses and sends nothing."""

    def __init__(self, cell: Cell) -> None:
        self.cell = cell

    def look(self) -> None:
        print(f"{'look':<10}{pose_text(self.cell.motion.T_base_look)}")

    def refusal(self, pick: Pick) -> str | None:
        return broken_rule(self.cell, plan_route(self.cell, pick))

    def pick(self, pick: Pick) -> Outcome:
        route = plan_route(self.cell, pick)
        for name, T in route._asdict().items():
            if name != "turn" or T is not route.lift:
                print(f"{name.replace('_', ' '):<10}{pose_text(T)}")
        return Outcome.DRY_RUN

    def stop(self) -> None:
        """Nothing is moving."""


def _advanced(T: np.ndarray, by_m: float) -> np.ndarray:
    moved = T.copy()
    moved[:3, 3] += by_m * T[:3, 2]
    return moved


def _raised(T: np.ndarray, to_z_m: float) -> np.ndarray:
    raised = T.copy()
    raised[2, 3] = max(T[2, 3], to_z_m)
    return raised
