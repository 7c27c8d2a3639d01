"""Look, rank, plan, pick, and look again, until the bin is empty or the target is out."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from pickorder.collision import as_obstacles
from pickorder.errors import CameraError, InputError, NoDepthError, RobotError
from pickorder.files import PathLike
from pickorder.frame import RGBD
from pickorder.grasp import Plan, Planner
from pickorder.gripper import Gripper
from pickorder.loop.bin import Bin
from pickorder.loop.choice import Chooser, beside
from pickorder.loop.log import LogWriter
from pickorder.loop.target import TargetTracker
from pickorder.loop.types import Attempt, Camera, Outcome, Pick, Robot, Stop, StopReason
from pickorder.rank import rank_instances
from pickorder.ranking import Instance, Ranking
from pickorder.region import Box

if TYPE_CHECKING:
    from pickorder.plugins import GraspFilter

_LOOKS = 3  # before giving up: one noisy or late frame should not end a run
_logger = logging.getLogger("pickorder")


def clear_bin(
    camera: Camera,
    robot: Robot,
    planner: str | Planner = "antipodal",
    *,
    region: Box,
    gripper: Gripper | str | None = None,
    target: Instance | ArrayLike | None = None,
    obstacles: Iterable[Box] = (),
    filters: Iterable[str | GraspFilter] = (),
    rank: Callable[..., Ranking] = rank_instances,
    max_attempts: int = 200,
    take_covered: bool = False,
    smallest_object_m: float = 0.02,
    log: PathLike | None = None,
) -> Run:
    """Empty a bin, or dig one object out of it. Iterate over the result for each `Attempt`, then read its `stop`.

    Nothing moves until iteration starts, and the arm is at rest whenever an attempt is yielded.

    Args:
        planner, gripper, filters: As for `plan_grasps`.
        region: The inside of the bin, posed in the robot's base frame. Its walls and floor are obstacles.
        target: Take only this object and what is in its way: an (x, y) pixel, a mask or an `Instance` of the first view.
        obstacles: More boxes in the base frame. No approach enters one, and the tool crosses above them all.
        rank: Called as `rank(frame, region=box)`. To choose a model, pass a `functools.partial`.
        take_covered: When no uncovered object has a grasp, try any covered one, which may drag others along.
            Without this, only one that is slightly overlapped and likely to lift alone is tried.
        smallest_object_m: The bin is not called empty while a cube of this size could be hiding in it.
        log: A new folder in which to keep every frame and decision, for `read_log`.
    """
    if not isinstance(max_attempts, int) or max_attempts < 0:
        raise InputError(f"max_attempts must be a whole number, 0 or more; got {max_attempts!r}")
    bin_ = Bin(region, smallest_object_m)
    chooser = Chooser(robot, bin_, planner, gripper, as_obstacles(obstacles), filters, take_covered)
    tracker = None if target is None else TargetTracker(target)
    return Run(camera, robot, bin_, rank, chooser, tracker, max_attempts, LogWriter(log))


class Run(Iterable[Attempt]):
    """What `clear_bin` returns. It can be iterated once.

    Attributes:
        stop: Why it ended, or None while it has not.
        attempts, picked: How many attempts it has made, and how many of them took an object out.
    """

    def __init__(
        self,
        camera: Camera,
        robot: Robot,
        bin_: Bin,
        rank: Callable[..., Ranking],
        chooser: Chooser,
        tracker: TargetTracker | None,
        max_attempts: int,
        log: LogWriter,
    ) -> None:
        self._camera, self._robot, self._bin, self._rank = camera, robot, bin_, rank
        self._chooser, self._tracker, self._max_attempts, self._log = chooser, tracker, max_attempts, log
        self.stop: Stop | None = None
        self.attempts = self.picked = 0
        self._started = False
        self._outdated: RGBD | None = None  # a frame whose scene the robot has since changed
        self._timings_s: dict[str, float] = {}

    def __iter__(self) -> Iterator[Attempt]:
        if self._started:
            raise InputError("A run can be iterated only once; call clear_bin again")
        self._started = True
        try:
            stop = yield from self._attempts()
        except RobotError as error:
            self._robot.stop()
            stop = Stop(StopReason.ROBOT_FAULT, str(error))
        except GeneratorExit:
            self._end(Stop(StopReason.INTERRUPTED, "the caller left the loop"))
            raise
        except BaseException as error:
            self._robot.stop()
            self._end(Stop(StopReason.INTERRUPTED, "Ctrl-C" if isinstance(error, KeyboardInterrupt) else repr(error)))
            raise
        self._end(stop)

    def _end(self, stop: Stop) -> None:
        if self.stop is None:
            self.stop = stop
            if not stop.succeeded and stop.reason != StopReason.INTERRUPTED:
                _logger.warning("clear_bin stopped: %s", stop)  # a bare `for` loop must not end as if all were well
            self._log.note("stop", reason=stop.reason, message=stop.message)

    def _attempts(self) -> Generator[Attempt, None, Stop]:
        while self.stop is None:
            self._timings_s = dict.fromkeys(("look", "rank", "plan", "pick"), 0.0)
            for look in range(1, _LOOKS + 1):
                decision = self._decide(last_look=look == _LOOKS)
                if not isinstance(decision, Stop) or decision.succeeded or decision.reason == StopReason.ATTEMPT_LIMIT:
                    break
            if isinstance(decision, Stop):
                return decision
            yield self._act(*decision)
        return self.stop

    def _decide(self, last_look: bool) -> tuple[Ranking, Plan, Pick, Instance | None] | Stop:
        try:
            ranking = self._see()
        except (CameraError, NoDepthError) as error:
            return Stop(StopReason.CANNOT_SEE, str(error))
        goal = self._tracker.find(ranking) if self._tracker else None
        if isinstance(goal, Stop):
            return goal
        if not ranking:
            return self._bin.verdict(ranking.rgbd)
        if self.attempts >= self._max_attempts:
            return Stop(StopReason.ATTEMPT_LIMIT, f"{len(ranking)} objects are in view after {self.attempts} attempts")
        with self._timed("plan"):
            plan, pick = self._chooser.choose(ranking, ranking.to_reach(goal) if goal else ranking)
            if goal and last_look and not pick:  # it may be hemmed in, or under a cover that was missed
                freeing = self._chooser.choose(ranking, beside(goal, ranking))
                plan, pick = freeing if freeing[1] else (plan, pick)
        self._log.note("plan", plan=plan.to_dict(ranking), goal=goal and goal.rank)
        return (ranking, plan, pick, goal) if pick else Stop(StopReason.NOTHING_GRASPABLE, str(plan.reason))

    def _see(self) -> Ranking:
        with self._timed("look"):
            self._robot.look()
            asked_s = time.time()
            frame = self._camera.capture()
        region = self._bin.region(frame)
        self._log.note_frame(frame, region)
        if frame.time_s is not None and frame.time_s < asked_s:
            age_s = asked_s - frame.time_s
            raise CameraError(f"stale frame: by time.time(), it was taken {age_s:.3f} s before the arm was clear")
        if self._outdated and frame.depth.tobytes() == self._outdated.depth.tobytes():
            raise CameraError("stale frame: its depth is exactly what it was before the last object was taken")
        if problem := self._bin.misplaced(frame):
            raise CameraError(problem)
        with self._timed("rank"):
            ranking = self._rank(frame, region=region)
        self._log.note_ranking(ranking)
        return ranking

    def _act(self, ranking: Ranking, plan: Plan, pick: Pick, goal: Instance | None) -> Attempt:
        self.attempts += 1
        self._log.note("pick", T_base_grasp=pick.T_base_grasp, width_m=pick.width_m)
        stop = None
        try:
            with self._timed("pick"):
                outcome = Outcome(self._robot.pick(pick))
        except RobotError as error:
            self._robot.stop()
            outcome, stop = Outcome.FAULT, Stop(StopReason.ROBOT_FAULT, str(error))
        attempt = Attempt(self.attempts, ranking, plan, pick, outcome, self._timings_s, goal)
        self._log.note("outcome", outcome=outcome, timings_s=self._timings_s)
        if outcome == Outcome.DRY_RUN:
            stop = Stop(StopReason.DRY_RUN, "one pick was planned, and nothing moved")
        elif outcome != Outcome.PICKED:
            self._chooser.note_failure(attempt.instance, pick)
            if self._tracker and outcome == Outcome.DROPPED:
                self._tracker.note_dropped(attempt.instance)
        else:
            self.picked += 1
            self._outdated = ranking.rgbd
            if self._tracker:
                self._tracker.note_removed(attempt.instance, pick)
        if stop:
            self._end(stop)
        return attempt

    @contextmanager
    def _timed(self, step: str) -> Iterator[None]:
        start_s = time.perf_counter()
        try:
            yield
        finally:
            self._timings_s[step] += time.perf_counter() - start_s
