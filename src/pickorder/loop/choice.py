"""Choosing the next pick: the first grasp that the robot accepts and that has not failed before."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from pickorder.grasp import Plan, Planner, Skip
from pickorder.gripper import Gripper, Jaws
from pickorder.loop.bin import Bin, base_points, camera_pose, top_m
from pickorder.loop.types import Pick, Robot
from pickorder.planning import as_filters, fit_planner, plan_grasps
from pickorder.plugins import load_filter
from pickorder.ranking import Instance, Ranking
from pickorder.region import Box

if TYPE_CHECKING:
    from pickorder.plugins import GraspFilter

_SAME_PLACE_M = 0.015
_SAME_AXIS = np.cos(np.radians(25))
_BESIDE_M = 0.03  # the room that a finger needs
_PUT_OFF_AFTER, _GIVE_UP_AFTER = 2, 4  # failures on an object that has not moved
_LEAST_VISIBILITY, _LEAST_P_LIFTABLE = 0.8, 0.5  # of a covered object that may be taken by default


def beside(goal: Instance, ranking: Ranking) -> list[Instance]:
    """The objects close around `goal`, nearest first, each after what covers it."""
    from scipy.spatial.distance import cdist

    outline_m = base_points(goal)[:, :2]
    gaps_m = {one: cdist(outline_m, base_points(one)[:, :2]).min(initial=np.inf) for one in ranking}
    near = sorted((one for one in ranking if gaps_m[one] < _BESIDE_M), key=gaps_m.__getitem__)
    return list(dict.fromkeys(one for other in near for one in ranking.to_reach(other) if one is not goal))


def _is_pinned(instance: Instance) -> bool:
    """Whether it is covered by more than a slight overlap that it would likely slip out from."""
    return instance.is_covered and (instance.visibility < _LEAST_VISIBILITY or instance.p_liftable < _LEAST_P_LIFTABLE)


class Chooser:
    def __init__(
        self,
        robot: Robot,
        bin_: Bin,
        planner: str | Planner,
        gripper: Gripper | str | None,
        obstacles: Sequence[Box],
        filters: Iterable[str | GraspFilter],
        take_covered: bool,
    ) -> None:
        self._planner, self._gripper = fit_planner(planner, gripper)
        self._robot, self._bin, self._obstacles, self._take_covered = robot, bin_, obstacles, take_covered
        self._filters = as_filters(filters)
        for rule in self._filters:
            load_filter(rule)  # a misspelt name is refused before the arm moves
        self._failed: list[tuple[np.ndarray, np.ndarray]] = []  # the grasp's pose and its object's centre

    def note_failure(self, instance: Instance, pick: Pick) -> None:
        self._failed.append((pick.T_base_grasp, base_points(instance).mean(0)))

    def choose(self, ranking: Ranking, candidates: Sequence[Instance]) -> tuple[Plan, Pick | None]:
        T_base_camera, pile_top_m = camera_pose(ranking.rgbd), self._bin.pile_top_m(ranking)
        for box in self._obstacles:  # only the approach is checked against them, so the tool must cross above them
            pile_top_m = max(pile_top_m, top_m(box.T_camera_box, box.size_m))
        obstacles = self._bin.obstacles(ranking.rgbd)
        obstacles += [Box(np.linalg.inv(T_base_camera) @ box.T_camera_box, box.size_m) for box in self._obstacles]
        failures = {instance: self._failures_on(instance) for instance in candidates}
        turns = {one: (one.is_covered, failures[one] >= _PUT_OFF_AFTER) for one in candidates}
        skipped: list[Skip] = []
        for _, peers in groupby(sorted(candidates, key=turns.__getitem__), turns.__getitem__):
            offers: list[tuple[Instance, Plan, Pick]] = []
            for instance in peers:
                if _is_pinned(instance) and not self._take_covered:
                    skipped.append(Skip(instance, "covered, and lifting it could drag another along"))
                elif failures[instance] >= _GIVE_UP_AFTER:
                    skipped.append(Skip(instance, f"{failures[instance]} grasps on it have failed"))
                else:
                    plan, pick = self._first_accepted(ranking, instance, obstacles, pile_top_m)
                    skipped += plan.skipped
                    if pick:
                        offers.append((instance, plan, pick))
                        if plan.grasps[0].score >= getattr(self._planner, "sure_score", -np.inf):
                            break
            if offers:
                chosen, plan, pick = max(offers, key=lambda offer: offer[1].grasps[0].score)
                skipped += [Skip(one, "its grasps are weak") for one, _, _ in offers if one is not chosen]
                return replace(plan, skipped=skipped), pick
        reasons = "; ".join(f"object {instance.rank + 1}: {reason}" for instance, reason in skipped[:3])
        more = f"; and {len(skipped) - 3} more" if len(skipped) > 3 else ""
        return Plan(skipped=skipped, gripper=self._gripper, reason=reasons + more), None

    def _first_accepted(
        self, ranking: Ranking, instance: Instance, obstacles: Sequence[Box], pile_top_m: float
    ) -> tuple[Plan, Pick | None]:
        tool = self._planner, self._gripper
        plan = plan_grasps(ranking, *tool, obstacles, self._filters, [instance], allow_covered=True)
        refusals: Counter[str] = Counter()
        for index, grasp in enumerate(plan.grasps):
            pick = Pick(camera_pose(ranking.rgbd) @ grasp.T_camera_grasp, grasp.width_m, pile_top_m)
            refusal = "like one that failed" if self._repeats(pick, plan) else self._robot.refusal(pick)
            if refusal is None:
                return replace(plan, grasps=plan.grasps[index:]), pick
            refusals[refusal] += 1
        if refusals:
            counts = ", ".join(f"{count} {refusal}" for refusal, count in refusals.most_common())
            plan = Plan(skipped=[Skip(instance, f"every grasp was refused: {counts}")])
        return plan, None

    def _failures_on(self, instance: Instance) -> int:
        if not self._failed or not len(instance.points_m):
            return 0
        centre_m = base_points(instance).mean(0)
        return sum(bool(np.linalg.norm(centre_m - failed_m) < _SAME_PLACE_M) for _, failed_m in self._failed)

    def _repeats(self, pick: Pick, plan: Plan) -> bool:
        new = pick.T_base_grasp
        return any(
            np.linalg.norm(new[:3, 3] - old[:3, 3]) < _SAME_PLACE_M
            and new[:3, 2] @ old[:3, 2] > _SAME_AXIS
            and (not isinstance(plan.gripper, Jaws) or abs(new[:3, 0] @ old[:3, 0]) > _SAME_AXIS)
            for old, _ in self._failed
        )
