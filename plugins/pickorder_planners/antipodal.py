"""Parallel-jaw grasps: find gaps that the fingers fit into, then judge what they would close on."""

from __future__ import annotations

import numpy as np

from pickorder.cloud import is_on, pixels_of
from pickorder.errors import InputError
from pickorder.frame import RGBD
from pickorder.grasp import Grasp
from pickorder.gripper import ROBOTIQ_2F85, Gripper, Jaws, as_gripper
from pickorder.ranking import Instance
from pickorder_planners.relief import Relief
from pickorder_planners.slots import BIN_M, Slots, find_slots
from pickorder_planners.surface import (
    best_approach,
    best_of_each,
    centre_of,
    circle,
    cone,
    frames,
    lever_m,
    poses,
    unit,
)

_TURNS = 12  # closing directions for each approach
_TILT_DEG = 25.0
_JUDGED = 400
_KEPT = 120
_LEAST_SCORE = 0.08  # in simulation, grasps below this mostly push the object about
_BELOW_TIPS_M = 0.006  # the surface just past the finger ends shows whether it goes on widening


class Antipodal:
    """Plans for parallel jaws from depth alone. Scores run from 0 to 1."""

    def __init__(self, gripper: Gripper | str = ROBOTIQ_2F85) -> None:
        jaws = as_gripper(gripper)
        if not isinstance(jaws, Jaws):
            raise InputError("The antipodal planner needs Jaws. For a cup, use planner='suction'")
        self.gripper = jaws

    def with_gripper(self, gripper: Gripper) -> Antipodal:
        return Antipodal(gripper)

    def plan(self, rgbd: RGBD, target: Instance) -> list[Grasp]:
        """Grasps on `target`, best first. `plan_grasps` checks them for collisions."""
        if len(target.points_m) < 10:
            return []
        jaws, centre_m = self.gripper, centre_of(target)
        down, view = best_approach(rgbd, centre_m), unit(centre_m)
        relief = Relief(rgbd, target, centre_m, jaws.finger_thickness_m + 0.02, min(jaws.finger_thickness_m, 0.009))
        if len(relief.own_m) < 5:
            return []
        rotations, walls = _rotations(relief, down, view)
        axes = rotations.swapaxes(1, 2).reshape(-1, 3).astype(np.float32)
        local_m = (axes @ relief.points_m.T).reshape(len(rotations), 3, -1)
        slots = find_slots(local_m, relief.seeds(down), jaws)

        def placed_m(slots: Slots, x_m: np.ndarray, z_m: np.ndarray) -> np.ndarray:
            return (rotations[slots.rotation] @ np.stack([x_m, slots.y_m, z_m], axis=1)[..., None])[..., 0]

        def promise(slots: Slots, x_m: np.ndarray) -> np.ndarray:
            upright = (0.5 + 0.5 * rotations[slots.rotation, :, 2] @ down) ** 6
            deep = np.minimum((slots.tip_m - slots.top_m) / (0.55 * jaws.finger_length_m), 1)
            arm_m = lever_m(placed_m(slots, x_m, (slots.top_m + slots.tip_m) / 2), np.zeros(3), down)
            return upright * deep / (1 + (arm_m / 0.035) ** 2)

        # Choosing per rotation keeps a spread of directions, so that a wall or an approach cone leaves some.
        rough = promise(slots, (slots.inner_m[1] - slots.inner_m[0]) / 2)
        rough *= np.clip((jaws.max_width_m - slots.inner_m.sum(0)) / 0.012, 0.1, 1)
        slots = slots.take(best_of_each(slots.rotation, rough, _JUDGED)[:_JUDGED])
        flare = np.minimum(_flare(rotations, walls), _flare(rotations, view))[:, slots.rotation]
        x_m, width_m, hold = _judge(local_m[:, :, : len(relief.own_m)], slots, flare, jaws, relief.spacing_m)
        grasp_poses = poses(rotations[slots.rotation], centre_m + placed_m(slots, x_m, slots.tip_m))
        scores = hold * promise(slots, x_m) * _in_sight(rgbd, target, grasp_poses, width_m, jaws)
        order = best_of_each(slots.rotation, scores, _KEPT)
        order = order[scores[order] > _LEAST_SCORE][:_KEPT]
        order = order[np.argsort(-scores[order], kind="stable")]
        return Grasp.from_arrays(grasp_poses[order], scores[order], width_m[order])


def _rotations(relief: Relief, down: np.ndarray, view: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N, 3, 3) grasp axes, and for each the (N, 3) direction in which the object's unseen sides are taken to run.

    The approaches are from above, from four sides, along the view and onto the object's flat faces.
    """
    offsets_m = relief.own_m - relief.own_m.mean(0)
    longest = np.linalg.eigh(offsets_m.T @ offsets_m)[1][:, 2].astype(np.float64)
    faces = [normal for normal in relief.faces() if normal @ down > 0.55]
    approaches = list(faces)
    for approach in down, *(cone(4, _TILT_DEG) @ frames(down, longest).T), view:
        if all(approach @ other < 0.995 for other in approaches):
            approaches.append(approach)
    walls = faces + [max(faces, key=down.__matmul__, default=down)] * (len(approaches) - len(faces))
    turns = frames(np.tile((0.0, 0.0, 1.0), (_TURNS, 1)), circle(_TURNS, np.pi))
    return (frames(np.array(approaches), longest)[:, None] @ turns).reshape(-1, 3, 3), np.repeat(walls, _TURNS, axis=0)


def _flare(rotations: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """(2, N): how fast a side that runs along `direction` moves out toward the left and the right finger."""
    x, _, z = (rotations * direction[..., None]).sum(1).T
    return np.maximum(np.array([-x, x]) / np.maximum(z, 0.1), 0)


def _judge(
    own_m: np.ndarray, slots: Slots, flare: np.ndarray, jaws: Jaws, spacing_m: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From the object's own points in each slot: the x to centre on, the opening, and how well the pads would hold."""
    in_strip = np.abs(own_m[slots.rotation, 1] - slots.y_m[:, None].astype(np.float32)) < jaws.finger_width_m / 2
    in_strip &= own_m[slots.rotation, 2] < (slots.tip_m[:, None] + _BELOW_TIPS_M).astype(np.float32)
    slot, point = np.divmod(np.flatnonzero(in_strip), own_m.shape[2])
    x_m, y_m, z_m = (own_m[slots.rotation[slot], axis, point] for axis in range(3))
    y_m, height_m = y_m - slots.y_m[slot], slots.tip_m[slot] - z_m
    beyond_m = np.maximum(-x_m - slots.inner_m[0, slot], x_m - slots.inner_m[1, slot])
    held = (beyond_m < 0) & (height_m > 0)

    def extent_m(chosen: np.ndarray) -> np.ndarray:
        """(2, slots): how far the chosen points reach to the left and to the right."""
        reach_m = np.full((2, len(slots.rotation)), -1, np.float32)
        np.maximum.at(reach_m[0], slot[chosen], -x_m[chosen])
        np.maximum.at(reach_m[1], slot[chosen], x_m[chosen])
        return reach_m

    third_m, slack_m = jaws.finger_width_m / 6, spacing_m / 2  # sampling alone shifts an extent by the slack
    near_m, far_m, outer_m = extent_m(held & (y_m < -third_m)), extent_m(held & (y_m > third_m)), extent_m(held)

    # The slope of each side against its pad: across the pad, and along it (a dome squeezes out downward).
    across = (far_m - near_m) / (4 * third_m)
    skew = np.maximum(np.abs(across).max(0) - slack_m / (4 * third_m), np.abs(across.sum(0)) / 2)
    grip_m = slots.tip_m - slots.top_m
    band_m = np.minimum(0.008, grip_m / 2)
    upper_m = extent_m(held & (height_m > band_m[slot]))
    lower_m = extent_m(beyond_m < jaws.finger_thickness_m)
    taper = np.minimum((lower_m - upper_m - slack_m) / (band_m + _BELOW_TIPS_M), (outer_m - upper_m) / band_m + 0.3)
    taper = np.maximum(taper, (outer_m - upper_m - slack_m) / band_m)
    slope = np.hypot(skew, np.maximum(taper, flare).max(0)) / jaws.friction

    # What keeps the fingers this far from the object must be a neighbour, which they would pinch with it.
    alone = (slots.inner_m - outer_m < 2 * BIN_M + spacing_m).all(0)
    outer_m = outer_m + flare * grip_m
    size_m, centre_m = outer_m.sum(0), (outer_m[1] - outer_m[0]) / 2
    inner_m = slots.inner_m + np.array([centre_m, -centre_m])
    width_m = np.minimum(2 * (inner_m + slots.spare_m).min(0) - 0.002, jaws.max_width_m)
    clearance_m = (width_m - size_m) / 2 - slack_m
    sound = alone & (width_m >= 2 * inner_m.max(0) - BIN_M) & (size_m > 0) & (slope < 1)
    hold = np.exp(-1.5 * slope**2) * np.clip(clearance_m / 0.007, 0, 1)
    return np.where(sound, centre_m, 0), np.where(sound, width_m, 0), np.where(sound, hold, 0)


def _in_sight(rgbd: RGBD, target: Instance, grasp_poses: np.ndarray, width_m: np.ndarray, jaws: Jaws) -> np.ndarray:
    """1 where the camera saw the object between the fingers and free space at their ends, and less where it did not."""
    offsets_m = (width_m[:, None] + jaws.finger_thickness_m) / 2 * np.linspace(-1, 1, 15)
    line_m = grasp_poses[:, None, :3, 3] + offsets_m[..., None] * grasp_poses[:, None, :3, 0]
    rows, cols, in_view = pixels_of(rgbd, line_m)
    seen_m, own = rgbd.points_at(rows, cols)[..., 2], is_on(target, rows, cols)
    measured = np.isfinite(seen_m)
    hole_share = (own & ~measured).sum(1) / np.maximum(own.sum(1), 1)
    hidden = (line_m[..., 2] > seen_m + 0.005)[:, [0, -1]]
    ends = np.where(hidden, np.where(own[:, [0, -1]], 0.75, 0.3), np.where(measured[:, [0, -1]], 1, 0.7))
    seen = in_view.all(1) & measured[:, 7] & ~hidden.all(1)  # the image's edge is no edge of the object
    return seen * ends.prod(1) * np.clip(1 - 2.5 * hole_share, 0, 1)
