"""Seeded piles at rest in a tote. The tote's floor is centred on the world's origin."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import mujoco
import numpy as np
from numpy.random import Generator

from pickorder.errors import InputError
from pickorder_lab.sim import containers, physics, scenes, shapes, textures
from pickorder_lab.sim.meshes import Body, box

TOTE_M = (0.3, 0.4, 0.1)
LEAST_OBJECTS, MOST_OBJECTS = 10, 14
_HEAPED = 0.6  # the share of the tote's length and width over which objects are put in
_SPIN_DECAY_PER_S = 10.0  # stands in for rolling resistance, without which a ball never stops


@dataclass(frozen=True)
class Sizes:
    """The least and the greatest length, width and thickness of an object's bounding box."""

    least_m: tuple[float, float, float]
    most_m: tuple[float, float, float]

    def however_thin(self) -> Sizes:
        return replace(self, least_m=(*self.least_m[:2], 0))


ANY_SHAPE = Sizes((0.08, 0, 0), (0.16, 0.16, 0.16))
FOR_CUP = Sizes((0.08, 0.04, 0.02), (0.14, 0.14, 0.14))  # two cups wide, and room for one if it stands on edge
FOR_JAWS = Sizes((0.06, 0.02, 0.015), (0.12, 0.065, 0.065))  # 1 cm to spare on each side of an 85 mm stroke


@dataclass(frozen=True)
class Pile:
    size_m: np.ndarray  # the inside of the tote
    fixtures: Sequence[Body]
    objects: Sequence[Body]
    T_world_objects: np.ndarray

    def spec(self) -> mujoco.MjSpec:
        """Object k is body k + 1. Contacts are firm enough to press on, and objects at rest sleep at no cost."""
        spec = physics.build_spec(self.fixtures, self.objects, self.T_world_objects)
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST  # under Euler's, a fast spin grows
        spec.option.iterations, spec.option.tolerance = 15, 1e-6
        spec.option.enableflags |= mujoco.mjtEnableBit.mjENBL_SLEEP
        spec.option.sleep_tolerance = 0.005
        spec.option.cone, spec.option.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, 10  # or held and leaning things creep
        for geom in spec.geoms:
            geom.solimp[:3] = 0.95, 0.998, 0.002
        return spec

    def start(self, spec: mujoco.MjSpec) -> tuple[mujoco.MjModel, mujoco.MjData]:
        model = spec.compile()
        spins = np.arange(6 * len(self.objects)).reshape(-1, 6)[:, 3:]
        model.dof_damping[spins] = _SPIN_DECAY_PER_S * model.dof_M0[spins]
        data = mujoco.MjData(model)
        mujoco.mj_forward(model, data)
        return model, data

    def holds(self, positions_m: np.ndarray) -> np.ndarray:
        return (np.abs(positions_m[:, :2]) < self.size_m[:2] / 2).all(1)


def asleep(data: mujoco.MjData, count: int) -> np.ndarray:
    return data.tree_asleep[:count] >= 0


def blew_up(data: mujoco.MjData) -> bool:
    """MuJoCo answers a diverging step by putting everything back where it started."""
    return bool(data.warning[mujoco.mjtWarning.mjWARN_BADQACC].number)


def _comes_to_rest(model: mujoco.MjModel, data: mujoco.MjData) -> bool:
    """Whether a second passes in which nothing moves a millimetre. Sleep is off: it would freeze a slow slide."""
    model.opt.enableflags = 0
    physics.settle(model, data)
    for _ in range(8):
        places_m = data.xipos.copy()
        mujoco.mj_step(model, data, round(1 / model.opt.timestep))
        if np.abs(data.xipos - places_m).max() < 0.001:
            return not blew_up(data)
    return False


def sized_object(rng: Generator, sizes: Sizes, library: Sequence[Body] = ()) -> Body:
    """Any shape, scaled to a length in the range. It is drawn again only if its width or thickness is out of range."""
    for _ in range(1000):
        body = library[int(rng.integers(len(library)))] if library else shapes.random_shape(rng)
        body = body.scaled(rng.uniform(sizes.least_m[0], sizes.most_m[0]) / body.size_m.max())
        sides_m = np.sort(body.size_m)[::-1]
        if (sides_m >= sizes.least_m).all() and (sides_m <= sizes.most_m).all():
            return body
    raise InputError(f"No object has the proportions to fit between {sizes.least_m} and {sizes.most_m} m")


def random_pile(rng: Generator, sizes: Sizes, library: Sequence[Body] = (), size_m: Sequence[float] = TOTE_M) -> Pile:
    """Ten to fourteen objects, heaped in a tote on a table."""
    tote_m = np.array(size_m)
    table = Body("table", [box((1.6, 1.6, 0.02), textures.for_surface(rng), (0, 0, -0.014))], [])
    fixtures = [containers.tote(rng, tote_m, taper=0), table]
    for _ in range(20):
        objects = [sized_object(rng, sizes, library) for _ in range(rng.integers(LEAST_OBJECTS, MOST_OBJECTS + 1))]
        pile = Pile(tote_m, fixtures, objects, scenes.arrange(rng, objects, _HEAPED * tote_m[:2]))
        model, data = pile.start(pile.spec())
        still = _comes_to_rest(model, data)
        T_world_objects = physics.object_poses(data, len(objects))
        if still and pile.holds(T_world_objects[:, :3, 3]).all():
            return replace(pile, T_world_objects=T_world_objects)
    raise InputError(f"{LEAST_OBJECTS} objects up to {sizes.most_m[0]} m long do not stay in a bin of {size_m} m")
