"""Tells a bin-picking robot which object to take first, from one RGB-D frame."""

from pickorder.adapters import from_cloud, from_open3d, from_ros
from pickorder.collision import check_grasps, grasps_on
from pickorder.draw_plan import draw_grasps
from pickorder.errors import (
    CameraError,
    InputError,
    MissingExtraError,
    ModelError,
    NoDepthError,
    PickOrderError,
    PluginError,
    RobotError,
    WriteError,
)
from pickorder.files import read_camera, read_frame, write_frame
from pickorder.frame import RGBD, Intrinsics
from pickorder.grasp import Grasp, Plan, Planner, Skip
from pickorder.gripper import Block, Cup, Cylinder, Jaws
from pickorder.hooks import hookimpl
from pickorder.loop import Attempt, Camera, Outcome, Pick, Robot, StopReason, clear_bin, read_log
from pickorder.model import load_model
from pickorder.planning import plan_grasps
from pickorder.plugins import load_filter, load_planner, load_segmenter
from pickorder.rank import rank_instances
from pickorder.ranking import Instance, Ranking
from pickorder.region import Box

__all__ = [
    "RGBD",
    "Attempt",
    "Block",
    "Box",
    "Camera",
    "CameraError",
    "Cup",
    "Cylinder",
    "Grasp",
    "InputError",
    "Instance",
    "Intrinsics",
    "Jaws",
    "MissingExtraError",
    "ModelError",
    "NoDepthError",
    "Outcome",
    "Pick",
    "PickOrderError",
    "Plan",
    "Planner",
    "PluginError",
    "Ranking",
    "Robot",
    "RobotError",
    "Skip",
    "StopReason",
    "WriteError",
    "check_grasps",
    "clear_bin",
    "draw_grasps",
    "from_cloud",
    "from_open3d",
    "from_ros",
    "grasps_on",
    "hookimpl",
    "load_filter",
    "load_model",
    "load_planner",
    "load_segmenter",
    "plan_grasps",
    "rank_instances",
    "read_camera",
    "read_frame",
    "read_log",
    "write_frame",
]
