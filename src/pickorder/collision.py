"""The one check that every planner's grasps go through."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from pickorder.cloud import Cloud, is_on, pixels_of
from pickorder.errors import InputError
from pickorder.frame import RGBD
from pickorder.grasp import Grasp
from pickorder.gripper import PLAIN_CUP, ROBOTIQ_2F85, Cup, Gripper, Jaws, as_gripper
from pickorder.ranking import Instance
from pickorder.region import Box
from pickorder.solids import Solid, box_hits, openings_m, solids

TOO_WIDE = "too wide for the jaws"
ON_MISSING_DEPTH = "on missing depth"
OFF_TARGET = "not on the object"
HITS_SCENE = "in collision with the scene"
HITS_OBSTACLE = "in collision with a known obstacle"

_BATCH = 256  # grasps at a time, which bounds the memory
_STRAY_POINTS = 2  # sensors scatter single points along edges
_BODY_CLEARANCE_M = 0.003
_REACH_M = 0.01  # how far off a surface a grasp may be and still count as on it
_AROUND = np.array([(x, y, 0.0) for x in (-1, 0, 1) for y in (-1, 0, 1)])


def check_grasps(
    instance: Instance, grasps: Iterable[Grasp], gripper: Gripper | str, obstacles: Iterable[Box] = ()
) -> list[str | None]:
    """For each grasp, what is wrong with it, or None.

    A grasp must fit the jaws, rest on measured depth, hold `instance` rather than something else, and leave the tool
    clear of the scene's points and of `obstacles`, both where it stands and all along its approach.
    """
    _check_instance(instance)
    grasps, gripper, obstacles = as_grasps(grasps), as_gripper(gripper), as_obstacles(obstacles)
    return [fault for batch in _batches(grasps) for fault in _faults(instance, batch, gripper, obstacles)]


def _check_instance(instance: Instance) -> None:
    if not isinstance(instance, Instance):
        raise InputError(f"Give an Instance, such as ranking[0] or ranking.at(mask); got {type(instance).__name__}")


def _batches(grasps: list[Grasp]) -> list[list[Grasp]]:
    return [grasps[start : start + _BATCH] for start in range(0, len(grasps), _BATCH)]


def _faults(instance: Instance, grasps: list[Grasp], gripper: Gripper, obstacles: list[Box]) -> list[str | None]:
    poses, opening_m = np.stack([grasp.T_camera_grasp for grasp in grasps]), openings_m(grasps, gripper)
    cloud = _cloud(instance, poses)
    faults, passing = np.full(len(grasps), None), np.ones(len(grasps), bool)

    def reject(failing: np.ndarray, fault: str) -> None:
        faults[failing & passing] = fault
        passing[failing] = False

    if isinstance(gripper, Jaws):
        reject(opening_m > gripper.max_width_m + 1e-6, TOO_WIDE)
    reject(~_rests_on_depth(instance.rgbd, poses, gripper, opening_m), ON_MISSING_DEPTH)
    swept = _swept(gripper, opening_m)
    for solid in swept:
        reject(np.bincount(cloud.inside(solid, passing)[0], minlength=len(grasps)) > _STRAY_POINTS, HITS_SCENE)
    if obstacles:
        boxes = np.stack([box.T_camera_box for box in obstacles]), np.array([box.size_m for box in obstacles]) / 2
        for solid in swept:
            reject(box_hits(poses, solid, *boxes), HITS_OBSTACLE)
    reject(~_holds(cloud, instance, gripper, opening_m, passing), OFF_TARGET)
    return faults.tolist()


def grasps_on(instance: Instance, grasps: Iterable[Grasp], gripper: Gripper | str | None = None) -> list[Grasp]:
    """Of grasps for the whole scene, those that hold `instance`, in the order given. Collisions are not checked.

    A grasp holds the instance if most of what lies between its fingers, or under its cup, belongs to it.
    """
    _check_instance(instance)
    grasps = as_grasps(grasps)
    gripper, kept = usual_gripper(grasps) if gripper is None else as_gripper(gripper), []
    for batch in _batches(grasps):
        cloud = _cloud(instance, np.stack([grasp.T_camera_grasp for grasp in batch]))
        holds = _holds(cloud, instance, gripper, openings_m(batch, gripper), np.ones(len(batch), bool))
        kept += [grasp for grasp, held in zip(batch, holds, strict=True) if held]
    return kept


def usual_gripper(grasps: Sequence[Grasp]) -> Gripper:
    """The tool to assume when nobody described one: grasps with a width are for jaws, the others for a cup."""
    return ROBOTIQ_2F85 if any(grasp.width_m is not None for grasp in grasps) else PLAIN_CUP


def as_grasps(grasps: Iterable[Grasp] | None, source: str = "grasps") -> list[Grasp]:
    """A list of the grasps, or an error that names where something else came from. None is no grasps."""
    found = [] if grasps is None else list(grasps) if isinstance(grasps, Iterable) else [grasps]
    for grasp in found:
        if not isinstance(grasp, Grasp):
            raise InputError(f"Expected pickorder.Grasp objects in {source}; got {type(grasp).__name__}")
    return found


def as_obstacles(obstacles: Iterable[Box] | Box) -> list[Box]:
    found = list(obstacles) if isinstance(obstacles, Iterable) else [obstacles]
    for box in found:
        if not isinstance(box, Box):
            raise InputError(f"obstacles must be pickorder.Box objects, in the camera frame; got {type(box).__name__}")
    return found


def _cloud(instance: Instance, poses: np.ndarray) -> Cloud:
    depths_m = instance.points_m[::16, 2]
    return Cloud(instance.rgbd, poses, float(np.median(depths_m)) if len(depths_m) else 1.0)


def _swept(gripper: Gripper, opening_m: np.ndarray) -> list[Solid]:
    """The space that the tool passes through."""
    tip, *body = solids(gripper, opening_m)
    if isinstance(gripper, Cup):
        tip = tip._replace(front_m=gripper.height_m / 2)  # the front of a cup is soft, and meant to touch
    margin_m = _BODY_CLEARANCE_M
    body = [part._replace(half_x_m=part.half_x_m + margin_m, half_y_m=part.half_y_m + margin_m) for part in body]
    return [part._replace(back_m=part.back_m + gripper.approach_m) for part in (tip, *body)]


def _rests_on_depth(rgbd: RGBD, poses: np.ndarray, gripper: Gripper, opening_m: np.ndarray) -> np.ndarray:
    """Whether the camera measured the places where the tool lands. The thin shadows beside objects do not count."""
    if isinstance(gripper, Cup):
        spots_m = np.broadcast_to(_AROUND * gripper.diameter_m / 3, (len(poses), 1, *_AROUND.shape))
    else:
        centres_m = (opening_m[:, None] + gripper.finger_thickness_m) / 2 * (-1, 0, 1)
        spots_m = centres_m[..., None, None] * (1, 0, 0) + _AROUND * _REACH_M
    rows, cols, in_view = pixels_of(rgbd, spots_m @ poses[:, None, :3, :3].swapaxes(2, 3) + poses[:, None, None, :3, 3])
    measured = in_view & rgbd.valid[rows, cols]
    if isinstance(gripper, Cup):
        return measured[:, 0, len(_AROUND) // 2] & (measured[:, 0].mean(1) > 0.5)
    return (measured.mean(2) > 0.3).all(1)


def _holds(cloud: Cloud, target: Instance, gripper: Gripper, opening_m: np.ndarray, among: np.ndarray) -> np.ndarray:
    if isinstance(gripper, Cup):
        radius_m = max(gripper.diameter_m / 2, 0.004)  # wide enough to catch a sample
        held = Solid(radius_m, radius_m, -_REACH_M, _REACH_M, round=True)
    else:
        held = Solid(opening_m / 2, gripper.finger_width_m / 2, -_REACH_M, gripper.finger_length_m)
    pose, rows, cols, z_m = cloud.inside(held, among)
    # Between jaws a point counts by its height, so that the floor at the finger ends does not outvote a thin object.
    votes = np.ones(len(pose)) if isinstance(gripper, Cup) else np.maximum(-z_m, 1e-4)
    return np.bincount(pose, np.where(is_on(target, rows, cols), votes, -votes), len(among)) > 0
