"""The pick motion, in process."""

import numpy as np
import pytest
from cells import ROBOTIQ, VACUUM, changed
from loop_scenes import Scene
from scipy.spatial.transform import Rotation

from pickorder import CameraError, Pick, RobotError
from pickorder_hardware import MountedCamera, Picker
from pickorder_hardware.emulator import DirectArm, DirectJaws, DirectVacuum, KinematicWorld, Machine
from pickorder_hardware.emulator.machine import ur5e_reaches
from pickorder_hardware.motion import plan_route
from pickorder_hardware.poses import angle_deg, as_ur_pose, from_ur_pose


class TracedWorld(KinematicWorld):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.trace = []

    def step(self, dt_s, T_base_tcp, *gripper):
        self.trace.append(T_base_tcp)
        return super().step(dt_s, T_base_tcp, *gripper)


def picker(cell, objects_m=(), floor_z_m=0.0, start=None):
    cell = changed(cell, "motion", travel_speed_m_s=0.5, acceleration_m_s2=3.0)
    world = TracedWorld(objects_m, floor_z_m)
    machine = Machine(world, cell)
    if start is not None:
        machine.T_base_tcp = start
    hand = DirectJaws(machine) if cell.gripper.kind == "robotiq" else DirectVacuum(machine)
    return Picker(cell, DirectArm(machine), hand), world


def pick_at(position_m, yaw_deg=0.0, tilt_deg=0.0, pile_top_m=0.1):
    turn = Rotation.from_euler("ZX", (yaw_deg, 180 + tilt_deg), degrees=True)
    return Pick(from_ur_pose((*position_m, *turn.as_rotvec())), 0.06, pile_top_m)


@pytest.mark.parametrize("seed", range(8))
def test_the_tool_stays_in_the_workspace_and_crosses_the_rim_high(seed):
    rng, cell = np.random.default_rng(seed), (VACUUM, ROBOTIQ)[seed % 2]
    position_m, top_m = rng.uniform((0.4, -0.15, 0.02), (0.6, 0.15, 0.1)), rng.uniform(0.1, 0.2)
    robot, world = picker(cell, [position_m])
    assert robot.pick(pick_at(position_m, rng.uniform(-180, 180), rng.uniform(0, 30), top_m)) == "picked"
    robot.look()
    for T in world.trace:
        assert cell.workspace.contains(T[:3, 3]) and angle_deg(T, cell.motion.T_base_look) < 100
        if -0.3 < T[1, 3] < -0.19:  # between the bin and the drop pose
            assert T[2, 3] > top_m + cell.motion.longest_object_m


@pytest.mark.parametrize("yaw_deg", [0, 80, 100, 180, -95])
def test_jaws_take_the_nearer_rotation_and_a_cup_does_not_spin(yaw_deg):
    pick, look = pick_at((0.5, 0, 0.03), yaw_deg, 20), VACUUM.motion.T_base_look
    jaws, cup = plan_route(ROBOTIQ, pick).grasp, plan_route(VACUUM, pick).grasp
    assert abs(jaws[:3, 0] @ pick.T_base_grasp[:3, 0]) == pytest.approx(1) and jaws[:3, 0] @ look[:3, 0] > 0
    assert np.allclose([jaws[:3, 2], cup[:3, 2]], pick.T_base_grasp[:3, 2], atol=1e-6) and angle_deg(cup, look) < 21


def test_the_wrist_unwinds_when_the_drop_pose_faces_another_way():
    drop = pick_at(VACUUM.motion.drop_pose[:3], yaw_deg=-150).T_base_grasp
    robot, world = picker(changed(ROBOTIQ, "motion", drop_pose=tuple(as_ur_pose(drop))), [(0.5, 0, 0.03)])
    assert robot.pick(pick_at((0.5, 0, 0.03), yaw_deg=80)) == "picked"
    robot.look()
    assert np.unwrap([np.arctan2(T[1, 0], T[0, 0]) for T in world.trace])[-1] == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize(
    ("pick", "refusal"),
    [
        (pick_at((0.5, 0, 0.03), tilt_deg=40), "tilted more than 35 degrees"),
        (pick_at((0.5, 0, 0.03), tilt_deg=180), "tilted more than 35 degrees"),
        (pick_at((0.5, 0, -0.02)), "outside the workspace"),
        (pick_at((-0.5, 0, 0.03)), "outside the workspace"),
        (pick_at((0.5, 0, 0.03), pile_top_m=0.4), "outside the workspace"),
        (pick_at((0.749, 0.249, 0.03), pile_top_m=0.31), "out of the arm's reach"),
    ],
)
def test_a_refused_pick_moves_nothing(pick, refusal):
    robot, world = picker(VACUUM)
    assert robot.refusal(pick) == refusal
    with pytest.raises(RobotError, match=refusal):
        robot.pick(pick)
    assert world.trace == []


@pytest.mark.parametrize("surface_z_m", [0.052, 0.06, 0.12])
def test_an_early_contact_backs_off_without_gripping(surface_z_m):
    robot, world = picker(VACUUM, [(0.5, 0, surface_z_m)], floor_z_m=surface_z_m)
    assert robot.pick(pick_at((0.5, 0, 0.03))) == "blocked"
    assert not world.is_holding() and world.trace[-1][2, 3] == pytest.approx(VACUUM.transit_z_m())


def test_an_arm_left_in_the_bin_rises_first_and_one_outside_the_workspace_stays():
    robot, world = picker(VACUUM, start=pick_at((0.5, 0, 0.02)).T_base_grasp)
    robot.look()
    assert all(np.allclose(T[:2, 3], (0.5, 0)) for T in world.trace if T[2, 3] < 0.279)
    robot, world = picker(VACUUM, start=pick_at((-0.5, 0, 0.3)).T_base_grasp)
    with pytest.raises(RobotError, match="outside the workspace"):
        robot.look()
    assert world.trace == []


def test_the_way_down_to_the_look_pose_stops_on_contact():
    low = changed(VACUUM, "motion", look_pose=(0.5, 0, 0.15, np.pi, 0, 0))
    robot, _ = picker(low, floor_z_m=0.2, start=VACUUM.motion.T_base_look)
    with pytest.raises(RobotError, match="met something on its way down to motion.look_pose"):
        robot.look()
    assert robot.arm.pose()[2, 3] > 0.19


def test_a_run_that_starts_with_something_held_moves_nothing():
    robot, world = picker(VACUUM, [(0.5, 0, 0.03)], start=pick_at((0.5, 0, 0.03)).T_base_grasp)
    robot.hand.grip()
    with pytest.raises(RobotError, match="already holds"):
        robot.look()
    assert world.is_holding() and np.allclose(world.trace[-1][:3, 3], (0.5, 0, 0.03))


def test_reach_agrees_with_forward_kinematics():
    rng = np.random.default_rng(0)
    links = [(0.1625, 0, 90), (0, -0.425, 0), (0, -0.3922, 0), (0.1333, 0, 90), (0.0997, 0, -90), (0.0996, 0, 0)]
    for joints in rng.uniform(-np.pi, np.pi, (100, 6)):
        T = np.eye(4)
        for angle, (d, a, twist_deg) in zip(joints, links, strict=True):
            T = T @ from_ur_pose((0, 0, d, 0, 0, angle)) @ from_ur_pose((a, 0, 0, np.radians(twist_deg), 0, 0))
        assert ur5e_reaches(T)
    assert not any(ur5e_reaches(from_ur_pose((x, 0, 0.2, np.pi, 0, 0))) for x in (0.1, 0.95))


@pytest.mark.parametrize(
    "rotation", [(np.pi, 0, 0), (2.2214, -2.2214, 0), (0, 3.1415926, 1e-7), (0, 4.0, 0), (0, 0, 0)]
)
def test_rotation_vectors_near_a_half_turn_survive_the_round_trip(rotation):
    T = from_ur_pose((0.1, 0.2, 0.3, *rotation))
    assert np.allclose(from_ur_pose(as_ur_pose(T)), T, atol=1e-9)


def test_a_wrist_cameras_frame_carries_the_arms_pose_and_is_refused_if_that_moved():
    T_tcp_camera, look = from_ur_pose((0.05, 0, -0.1, 0, 0, 0)), VACUUM.motion.T_base_look
    assert np.allclose(
        MountedCamera(Scene(), T_tcp_camera, lambda: look).capture().T_base_camera[:3, 3],
        (0.35, -0.35, 0.45),
        atol=1e-5,
    )
    with pytest.raises(CameraError, match="moved"):
        MountedCamera(Scene(), T_tcp_camera, iter([look, VACUUM.motion.T_base_drop]).__next__).capture()
