"""MuJoCo models of bodies: dropping them, and reading which one rests on which. Nothing here renders."""

from __future__ import annotations

from collections.abc import Sequence

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from .meshes import Body

DENSITY_KG_M3 = 400.0
RESTING_SHARE = 0.05  # of its weight, for an object to count as resting on another


def build_spec(fixtures: Sequence[Body], objects: Sequence[Body], T_world_objects: np.ndarray) -> mujoco.MjSpec:
    """A floor at z = 0, the fixtures, and object k as the free body k + 1. Callers may add a tool after them."""
    spec = mujoco.MjSpec()
    spec.option.timestep = 0.004
    spec.option.iterations = 6
    spec.option.tolerance = 1e-4
    spec.option.ccd_tolerance = 1e-4
    spec.default.geom.density = DENSITY_KG_M3
    spec.default.geom.friction = [0.7, 0.005, 0.0001]
    spec.default.geom.solref = [0.01, 1]
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])

    def add_hulls(parent: mujoco.MjsBody, body: Body) -> None:
        for hull_m in body.hulls_m:
            mesh = spec.add_mesh(name=str(len(spec.meshes)), uservert=hull_m.ravel())
            parent.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=mesh.name)

    for fixture in fixtures:
        add_hulls(spec.worldbody, fixture)
    for body, T in zip(objects, T_world_objects, strict=True):
        free = spec.worldbody.add_body(pos=T[:3, 3], quat=np.roll(Rotation.from_matrix(T[:3, :3]).as_quat(), 1))
        free.add_freejoint()
        add_hulls(free, body)
    return spec


def object_poses(data: mujoco.MjData, count: int) -> np.ndarray:
    T_world_objects = np.tile(np.eye(4), (count, 1, 1))
    T_world_objects[:, :3, :3] = data.xmat[1 : count + 1].reshape(-1, 3, 3)
    T_world_objects[:, :3, 3] = data.xpos[1 : count + 1]
    return T_world_objects


def settle(model: mujoco.MjModel, data: mujoco.MjData, limit_s: float = 2.0) -> None:
    """Let everything fall and come to rest. Speeds are capped, as when objects are put in rather than thrown."""
    velocity = data.qvel.reshape(-1, 6)
    for _ in range(round(limit_s / model.opt.timestep)):  # bounded, because a diverging step puts the clock back to 0
        if data.time >= limit_s:
            break
        mujoco.mj_step(model, data, 10)
        velocity[:, :2] *= 0.8
        velocity[:, 3:] *= 0.8
        np.maximum(velocity[:, 2], -1.2, out=velocity[:, 2])
        if data.time > 0.2 and np.abs(velocity[:, :3]).max() < 0.02:
            break


def rests_on(model: mujoco.MjModel, data: mujoco.MjData, count: int) -> np.ndarray:
    """[a, b] is True where object b bears part of object a's weight."""
    lift_n, wrench = np.zeros((model.nbody, model.nbody)), np.zeros(6)
    for k, (geoms, frame) in enumerate(zip(data.contact.geom, data.contact.frame, strict=True)):
        mujoco.mj_contactForce(model, data, k, wrench)
        first, second = model.geom_bodyid[geoms]
        lift_n[second, first] += wrench[:3] @ frame[2::3]
    objects = slice(1, count + 1)
    weight_n = 9.81 * model.body_mass[objects, None]
    return (lift_n - lift_n.T)[objects, objects] > RESTING_SHARE * weight_n


def drop(
    fixtures: Sequence[Body], objects: Sequence[Body], T_world_objects: np.ndarray, limit_s: float = 2.0
) -> tuple[np.ndarray, np.ndarray]:
    """The poses at rest, and `rests_on` there."""
    if not objects:
        return T_world_objects, np.zeros((0, 0), bool)
    model = build_spec(fixtures, objects, T_world_objects).compile()
    data = mujoco.MjData(model)
    settle(model, data, limit_s)
    return object_poses(data, len(objects)), rests_on(model, data, len(objects))
