"""The emulated arm and gripper: linear moves within a UR5e's reach, stepped against a world."""

import math

import numpy as np

from pickorder.gripper import ROBOTIQ_2F85

from ..cell import Cell
from ..poses import angle_deg, between, distance_m
from .world import Feedback, World

STEP_S = 0.008
CONTACT_N = 15.0
PROTECTIVE_STOP_N = 150.0
JAW_SPEED_M_S = 0.08
_METRES_PER_DEGREE = 0.003  # how long a turn takes, as a length of path
_D1, _A2, _A3, _D4, _D5, _D6 = 0.1625, 0.425, 0.3922, 0.1333, 0.0997, 0.0996  # UR5e link lengths


def ur5e_reaches(T_base_flange: np.ndarray) -> bool:
    """Whether the inverse kinematics has a solution. Self-collision is not modelled."""
    tool_axis = T_base_flange[:3, 2]
    wrist = T_base_flange[:3, 3] - _D6 * tool_axis
    radius = math.hypot(wrist[0], wrist[1])
    if radius <= _D4:
        return False
    bearing, offset = math.atan2(wrist[1], wrist[0]), math.asin(_D4 / radius)
    for shoulder in (bearing + offset, bearing + math.pi - offset):
        normal = np.array([math.sin(shoulder), -math.cos(shoulder), 0.0])  # of the plane that the elbow bends in
        link = np.cross(normal, tool_axis)
        link *= _D5 / max(float(np.linalg.norm(link)), 1e-9)
        centre = wrist - _D4 * normal - (0, 0, _D1)
        if any(_A2 - _A3 <= np.linalg.norm(centre + side * link) <= _A2 + _A3 for side in (1, -1)):
            return True
    return False


class _Line:
    """A linear move with bounded speed and acceleration. Its end can be moved, to brake or to back up."""

    def __init__(self, T_from: np.ndarray, T_to: np.ndarray, speed_m_s: float, acceleration_m_s2: float) -> None:
        self.T_from, self.T_to = T_from, T_to
        self.top_speed_m_s, self.acceleration_m_s2 = speed_m_s, acceleration_m_s2
        self.length_m = self.end_m = max(distance_m(T_from, T_to), _METRES_PER_DEGREE * angle_deg(T_from, T_to), 1e-6)
        self.at_m = self.speed_m_s = 0.0

    def step(self, dt_s: float) -> np.ndarray:
        left_m, change = self.end_m - self.at_m, self.acceleration_m_s2 * dt_s
        can_stop_from = math.sqrt(change**2 / 4 + 2 * self.acceleration_m_s2 * abs(left_m)) - change / 2
        wanted = math.copysign(min(self.top_speed_m_s, can_stop_from, abs(left_m) / dt_s), left_m)
        self.speed_m_s += min(max(wanted - self.speed_m_s, -change), change)
        self.at_m += self.speed_m_s * dt_s
        return between(self.T_from, self.T_to, self.at_m / self.length_m)

    @property
    def done(self) -> bool:
        return abs(self.end_m - self.at_m) < 1e-7 and abs(self.speed_m_s) <= self.acceleration_m_s2 * STEP_S


class Machine:
    """The state of the cell's arm and tool, which start at the look pose. Time passes only in `step`."""

    def __init__(self, world: World, cell: Cell) -> None:
        self.world, self.T_base_tcp, self.T_flange_tcp = world, cell.motion.T_base_look, cell.robot.T_flange_tcp
        self.stroke_m = getattr(cell.gripper, "stroke_m", ROBOTIQ_2F85.max_width_m)
        self.time_s, self.speed_slider = 0.0, 1.0
        self.jaw_goal_m = self._jaw_command_m = self.stroke_m
        self.vacuum_on = False
        self.feedback = Feedback(0.0, self.stroke_m, False)
        self.watching_for_contact = self.touched = False
        self.overloaded = False  # pushed hard enough for a protective stop
        self._line: _Line | None = None
        self._jaws_still_s = math.inf

    def reaches(self, T_base_tcp: np.ndarray) -> bool:
        return ur5e_reaches(T_base_tcp @ np.linalg.inv(self.T_flange_tcp))

    def start_move(self, T_base_tcp: np.ndarray, speed_m_s: float, acceleration_m_s2: float) -> bool:
        """False, with no motion, if the line leaves the arm's reach."""
        if not all(self.reaches(between(self.T_base_tcp, T_base_tcp, share)) for share in np.linspace(0.1, 1, 10)):
            return False
        self._line = _Line(self.T_base_tcp, T_base_tcp, speed_m_s, acceleration_m_s2)
        return True

    def brake(self, deceleration_m_s2: float = 5.0) -> None:
        if line := self._line:
            line.acceleration_m_s2 = deceleration_m_s2
            line.end_m = line.at_m + line.speed_m_s * abs(line.speed_m_s) / (2 * deceleration_m_s2)

    def set_jaws(self, width_m: float) -> None:
        self.jaw_goal_m, self._jaws_still_s = min(max(width_m, 0.0), self.stroke_m), 0.0

    @property
    def moving(self) -> bool:
        return self._line is not None

    @property
    def velocity_m_s(self) -> np.ndarray:
        if not (line := self._line):
            return np.zeros(3)
        return (line.T_to - line.T_from)[:3, 3] / line.length_m * line.speed_m_s * self.speed_slider

    @property
    def progress(self) -> float:
        return self._line.at_m / self._line.length_m if self._line else 1.0

    @property
    def jaws_moving(self) -> bool:
        return self._jaws_still_s < 0.1

    @property
    def jaws_blocked(self) -> int:
        """1 when held wider than commanded, -1 when held narrower, else 0."""
        error_m = self.feedback.jaw_width_m - self._jaw_command_m
        return (error_m > 0.002) - (error_m < -0.002)

    def step(self, arm_paused: bool = False) -> None:
        line = None if arm_paused else self._line
        if line:
            self.T_base_tcp = line.step(self.speed_slider * STEP_S)
        travel_m = self.jaw_goal_m - self._jaw_command_m
        self._jaw_command_m += min(max(travel_m, -JAW_SPEED_M_S * STEP_S), JAW_SPEED_M_S * STEP_S)
        before = self.feedback
        force_n, width_m, sealed = self.world.step(STEP_S, self.T_base_tcp, self._jaw_command_m, self.vacuum_on)
        self.feedback = Feedback(float(force_n), float(width_m), bool(sealed))
        self.time_s += STEP_S
        jaws_still = abs(travel_m) < 1e-9 and abs(width_m - before.jaw_width_m) < 0.1 * JAW_SPEED_M_S * STEP_S
        self._jaws_still_s = self._jaws_still_s + STEP_S if jaws_still else 0.0
        if not line:
            return
        if line.done:
            self._line = None
        elif force_n > PROTECTIVE_STOP_N and force_n > before.force_n and not self.overloaded:
            self.overloaded = True
            self.brake()
        elif self.watching_for_contact and force_n > max(CONTACT_N, before.force_n):
            # As the control script does: stop, then back up to where the contact began.
            self.watching_for_contact, self.touched = False, True
            line.end_m, line.acceleration_m_s2 = line.at_m, 3.0
