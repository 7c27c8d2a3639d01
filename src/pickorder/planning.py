"""From a ranking to grasps on the first object that has any."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

from pickorder.checks import FARTHEST_M
from pickorder.collision import as_grasps, as_obstacles, check_grasps, usual_gripper
from pickorder.errors import InputError
from pickorder.grasp import Grasp, Plan, Planner, Skip
from pickorder.gripper import Gripper, as_gripper
from pickorder.plugins import load_filter, load_planner
from pickorder.ranking import Instance, Ranking

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from pickorder.frame import RGBD
    from pickorder.plugins import GraspFilter
    from pickorder.region import Box


def plan_grasps(
    ranking: Ranking,
    planner: str | Planner | Callable[[RGBD, Instance], Iterable[Grasp]] = "antipodal",
    gripper: Gripper | str | None = None,
    obstacles: Iterable[Box] | None = (),
    filters: Iterable[str | GraspFilter] | None = (),
    targets: Iterable[Instance | ArrayLike] | Instance | ArrayLike | None = None,
    *,
    allow_covered: bool = False,
) -> Plan:
    """Plan on the first object in the ranking, and on the next if no grasp survives the checks.

    An object that another one covers is passed over. Only if all are covered is the first tried regardless.

    Args:
        planner: A name, an object with `plan(rgbd, target)`, or a function of the same.
        gripper: `Jaws`, a `Cup` or a preset's name. By default the planner's own; if it has none, a Robotiq 2F-85
            for grasps with a width and the plain cup for the others.
        obstacles: Boxes in the camera frame that the tool must not touch, such as walls that the camera cannot see.
        filters: Names or callables `(rgbd, target, grasps) -> grasps`, applied in turn after the collision check.
        targets: Only these are tried, in the ranking's order. Each is an instance, an (x, y) pixel or a mask.
        allow_covered: Try covered objects too, at the risk of dragging others along.

    Returns:
        A `Plan`, which is false and has a `reason` if there is no grasp.
    """
    if not isinstance(ranking, Ranking):
        raise InputError(f"plan_grasps takes a Ranking, not {type(ranking).__name__}. To choose objects, use targets=")
    planner, gripper = fit_planner(planner, gripper)
    obstacles = as_obstacles(() if obstacles is None else obstacles)
    rules = [(_name(rule), load_filter(rule)) for rule in as_filters(filters)]
    chosen = ranking if targets is None else _as_targets(targets, ranking.rgbd.shape)
    candidates = sorted({ranking.at(target) for target in chosen}, key=lambda instance: instance.rank)

    all_covered = all(instance.is_covered for instance in ranking)
    skipped: list[Skip] = []
    for target in candidates:
        if target.is_covered and not allow_covered and not (all_covered and target is ranking[0]):
            over = ", ".join(str(rank + 1) for rank in sorted(other.rank for other in target.covered_by))
            outcome = Plan(reason=f"covered by object {over}" if over else "covered by an object outside the region")
        else:
            outcome = _plan_on(target, planner, gripper, obstacles, rules)
        if outcome:
            return Plan(target, outcome.grasps, skipped, outcome.gripper)
        skipped.append(Skip(target, str(outcome.reason)))
    if skipped:
        reason = f"no grasp on any of {len(skipped)} object(s); the first: {skipped[0].reason}"
    else:
        reason = ranking.reason or "no target was given"
    return Plan(skipped=skipped, gripper=gripper, reason=reason)


def _as_targets(targets: Any, shape: tuple[int, int]) -> list[Any]:
    """A list, also of one target given by itself, although a pixel and a mask can be iterated too."""
    if not isinstance(targets, Iterable) or getattr(targets, "shape", None) == shape:
        return [targets]
    several = list(targets)
    return [several] if several and all(isinstance(one, Real) for one in several) else several


def as_filters(filters: Iterable[str | GraspFilter] | str | GraspFilter | None) -> list[str | GraspFilter]:
    """A list, also of one filter given by itself."""
    if isinstance(filters, str) or not isinstance(filters, Iterable):
        return [] if filters is None else [filters]
    return list(filters)


def fit_planner(
    planner: str | Planner | Callable[[RGBD, Instance], Iterable[Grasp]], gripper: Gripper | str | None
) -> tuple[Planner, Gripper | None]:
    """The planner, set up for `gripper` if it can be, and the tool to check its grasps for, if that is known."""
    own = getattr(planner, "gripper", None)
    planner = load_planner(planner)
    if gripper is None:
        own = getattr(planner, "gripper", own)
        return planner, own if isinstance(own, Gripper) else None
    gripper = as_gripper(gripper)
    return planner.with_gripper(gripper) if hasattr(planner, "with_gripper") else planner, gripper


def _plan_on(
    target: Instance,
    planner: Planner,
    gripper: Gripper | None,
    obstacles: Sequence[Box],
    rules: Sequence[tuple[str, GraspFilter]],
) -> Plan:
    if not len(target.points_m):
        return Plan(reason="no depth on the object")
    proposed = as_grasps(planner.plan(target.rgbd, target), "the planner's result")
    if not proposed:
        return Plan(reason="the planner found no grasp")
    if all(abs(grasp.position_m).max() > FARTHEST_M for grasp in proposed):
        raise InputError(f"The planner's grasps must be in metres; it gave {proposed[0]}")
    tool = gripper or usual_gripper(proposed)
    dropped: Counter[str] = Counter()
    checked: set[Grasp] = set()

    def sound(grasps: list[Grasp]) -> list[Grasp]:
        new = [grasp for grasp in grasps if grasp not in checked]
        faults = check_grasps(target, new, tool, obstacles)
        checked.update(grasp for grasp, fault in zip(new, faults, strict=True) if fault is None)
        dropped.update(fault for fault in faults if fault)
        return sorted((grasp for grasp in grasps if grasp in checked), key=lambda grasp: -grasp.score)

    grasps = sound(proposed)
    for name, rule in rules:
        if grasps:
            kept = as_grasps(rule(target.rgbd, target, list(grasps)), f"the result of the filter {name}")
            dropped[f"dropped by the filter {name}"] += len(grasps) - len(kept)
            grasps = sound(kept)  # a filter may have moved a grasp
    if grasps:
        return Plan(target, grasps, gripper=tool)
    counts = ", ".join(f"{count} {fault}" for fault, count in dropped.most_common() if count > 0)
    return Plan(reason=f"no grasp is left of {len(proposed)}: {counts}")


def _name(rule: object) -> str:
    return rule if isinstance(rule, str) else getattr(rule, "__name__", type(rule).__name__)
