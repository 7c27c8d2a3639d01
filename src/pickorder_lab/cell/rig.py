"""Joins the physics to the hardware package's emulator and pick motion. No other lab module imports that package."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

import pickorder
from pickorder.errors import InputError, WriteError
from pickorder.gripper import PLAIN_CUP, Jaws
from pickorder.loop import Camera, Robot, Run
from pickorder.poses import transform
from pickorder_hardware.cell import Cell
from pickorder_hardware.devices import connect
from pickorder_hardware.emulator import DirectArm, DirectJaws, DirectVacuum, Emulator, Machine
from pickorder_hardware.motion import Picker
from pickorder_lab.sim.meshes import Body, pose

from .piles import FOR_CUP, FOR_JAWS, TOTE_M, random_pile
from .views import SimulatedCamera, write_animation
from .world import CHUTE_HALF_M, PhysicsWorld, Setup, Snapshot

_GRIPPERS = {
    "suction": {"kind": "vacuum", "cup_diameter_m": PLAIN_CUP.diameter_m, "valve_output": 0, "switch_input": 0},
    "fingers": {"kind": "robotiq"},
}
_FINGER_FORCES_N = 20.0, 235.0  # a 2F-85's least and most
_TIME_SCALE = 10.0


def standard_cell(gripper: str) -> Cell:
    """The cell of the benchmarks, with "suction" or "fingers". Speeds are the cell file's defaults."""
    down = np.pi, 0, 0
    poses = {"look_pose": (0.45, -0.28, 0.15, *down), "drop_pose": (0.45, -0.28, 0.07, *down)}
    tilt = {"max_tilt_deg": 45} if gripper == "suction" else {}  # a cup must face what leans on a wall
    return Cell.model_validate(
        {
            "robot": {"host": "", "tcp": (0, 0, 0.18, 0, 0, 0), "payload_kg": 0.9},
            "motion": {**poses, **tilt, "longest_object_m": 0.17},
            "workspace": {"min_m": (0.2, -0.45, -0.155), "max_m": (0.7, 0.4, 0.4)},
            # The arm stands above the table, or it could not carry an object over a tall pile.
            "bin": {"floor_centre_m": (0.45, 0.1, -0.15), "size_m": TOTE_M},
            "gripper": _GRIPPERS[gripper],
            "camera": {"mounting": "fixed", "calibration": "unused"},
        }
    )


def random_setup(rng: Generator, cell: Cell, library: Sequence[Body] = (), thin: bool = False) -> Setup:
    """The cell's bin, filled with objects of the sizes that suit its gripper, or with `thin` of any thickness."""
    if cell.camera.mounting != "fixed":
        raise InputError('The simulated camera hangs over the bin: set camera.mounting = "fixed" to simulate')
    T_base_world = pose(cell.bin.floor_centre_m, (0, 0, np.radians(cell.bin.yaw_deg)))
    chute_m = transform(np.linalg.inv(T_base_world), cell.motion.T_base_drop[:3, 3])[:2]
    if (np.abs(chute_m) < np.divide(cell.bin.size_m[:2], 2) + CHUTE_HALF_M).all():
        raise InputError(f"To simulate, motion.drop_pose must be {CHUTE_HALF_M} m or more beside the bin, for a chute")
    tool = cell.gripper.tool
    sizes = FOR_JAWS if isinstance(tool, Jaws) else FOR_CUP
    pile = random_pile(rng, sizes.however_thin() if thin else sizes, library, cell.bin.size_m)
    force_n = np.interp(getattr(cell.gripper, "force_share", 0), (0, 1), _FINGER_FORCES_N)
    return Setup(pile, tool, T_base_world, chute_m, float(force_n))


@dataclass(frozen=True)
class Simulation:
    """A camera and a robot for `clear_bin`, and the truth about what they do."""

    cell: Cell
    setup: Setup
    camera: Camera
    robot: Robot
    snapshot: Callable[[], Snapshot]

    def clear_bin(self, **options: Any) -> Run:
        gripper = self.cell.gripper
        return pickorder.clear_bin(
            self.camera, self.robot, gripper.planner, gripper=gripper.tool, region=self.cell.bin.box, **options
        )


def in_process(rng: Generator, cell: Cell, setup: Setup) -> Simulation:
    """The pick motion steps the physics itself, with no sockets and no waiting."""
    world = PhysicsWorld(setup, cell.motion.T_base_look)
    machine = Machine(world, cell)
    hand = DirectJaws(machine) if isinstance(setup.gripper, Jaws) else DirectVacuum(machine)
    camera = SimulatedCamera(rng, setup, world.snapshot)
    return Simulation(cell, setup, camera, Picker(cell, DirectArm(machine), hand), world.snapshot)


@contextmanager
def on_loopback(cell: Cell, seed: int, animation: Path | None = None) -> Iterator[Simulation]:
    """The UR driver and the ur-rtde clients talk to an emulated controller. The cell's own `robot.host` is not used.

    On leaving, the animation is written if a path is given.
    """
    if animation and not animation.parent.is_dir():
        raise WriteError(f"Cannot write the animation {animation}: there is no such folder")
    rng = np.random.default_rng(seed)
    setup = random_setup(rng, cell)
    make_world = partial(PhysicsWorld, setup, cell.motion.T_base_look, film=bool(animation))
    with Emulator(cell, make_world, time_scale=_TIME_SCALE) as emulator:
        snapshot = partial(emulator.call, "snapshot")
        camera = SimulatedCamera(rng, setup, snapshot)
        with connect(emulator.cell, execute=True, camera=camera, calibrated=True) as (_, robot):
            yield Simulation(cell, setup, camera, robot, snapshot)
        film = emulator.call("film")
    if animation:
        write_animation(animation, setup, film)
