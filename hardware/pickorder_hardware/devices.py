"""From a cell file to the camera and robot that `clear_bin` takes."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

import numpy as np

from pickorder.errors import CameraError, InputError
from pickorder.frame import RGBD
from pickorder.loop import Camera, Robot

from .cell import CameraSettings, Cell, RobotiqSettings
from .grippers import Robotiq, Vacuum
from .motion import DryRun, Picker
from .poses import is_near
from .realsense import RealSense
from .ur import URArm, URMonitor


class MountedCamera:
    """Gives each of a camera's frames its pose: `T_mount_camera` on the base, or on what `mount_pose` reports."""

    def __init__(
        self, camera: Camera, T_mount_camera: np.ndarray, mount_pose: Callable[[], np.ndarray] = lambda: np.eye(4)
    ) -> None:
        self._camera, self._T_mount_camera, self._mount_pose = camera, T_mount_camera, mount_pose

    def capture(self) -> RGBD:
        frame, T_base_mount = capture_at_rest(self._camera, self._mount_pose)
        T_base_camera = T_base_mount @ self._T_mount_camera
        return RGBD(frame.rgb, frame.depth, frame.intrinsics, frame.depth_unit_m, T_base_camera, frame.time_s)


def capture_at_rest(camera: Camera, pose: Callable[[], np.ndarray]) -> tuple[RGBD, np.ndarray]:
    """A frame, and the pose that held all through its exposure."""
    before, frame = pose(), camera.capture()
    if not is_near(before, pose(), 0.0005, 0.1):
        raise CameraError("The arm moved while the frame was taken")
    return frame, before


def open_realsense(settings: CameraSettings) -> RealSense:
    return RealSense(settings.serial, settings.width_px, settings.height_px, settings.fps, settings.recording)


@contextmanager
def connect(
    cell: Cell, execute: bool = False, camera: Camera | None = None, calibrated: bool = False
) -> Iterator[tuple[Camera, Robot]]:
    """Open the cell's camera and robot. On leaving, the arm stops and the gripper stays as it is.

    Args:
        execute: Take control of the arm and move it. Otherwise its state is only read, and poses are printed.
        camera: Another camera in place of the RealSense.
        calibrated: That camera's frames already carry `T_base_camera`, so the calibration file is not read.
    """
    if execute and camera is None and cell.camera.recording:
        raise InputError("camera.recording is set, and the arm must not act on recorded frames. Remove it to execute.")
    T_mount_camera = None if calibrated else cell.read_calibration()
    with ExitStack() as opened:
        # The camera comes first, so that its failure leaves the robot's program running.
        camera = camera or opened.enter_context(open_realsense(cell.camera))
        robot: Robot
        if execute:
            arm = opened.enter_context(closing(URArm(cell.robot)))
            gripper = cell.gripper
            hand = Robotiq(arm, gripper) if isinstance(gripper, RobotiqSettings) else Vacuum(arm, gripper)
            opened.callback(hand.close)
            robot, pose = Picker(cell, arm, hand), arm.pose
        else:
            monitor = opened.enter_context(closing(URMonitor(cell.robot)))
            monitor.check_payload()
            robot, pose = DryRun(cell), monitor.pose
        if T_mount_camera is not None:
            wrist = cell.camera.mounting == "wrist"
            camera = MountedCamera(camera, T_mount_camera, pose) if wrist else MountedCamera(camera, T_mount_camera)
        yield camera, robot
