"""What the manual's snippets take for granted: a frame, a robot, a reader's own functions, and some files.

Each page starts from a copy of these names, in a folder that `write_files` has filled.
"""

import shutil
from pathlib import Path

import numpy as np
from layouts import pile, write_syntable
from loop_scenes import BIN, Block, Scene
from PIL import Image

import pickorder

rgbd = pickorder.read_frame(Path(pickorder.__file__).with_name("demo_frame"))
rgb, depth = rgbd.rgb, rgbd.depth
fx, fy, cx, cy = rgbd.intrinsics.K[(0, 1, 0, 1), (0, 1, 2, 2)]
T_base_camera = np.array([[1, 0, 0, 0.5], [0, -1, 0, 0], [0, 0, -1, 0.7], [0, 0, 0, 1]])
rgbd = pickorder.RGBD(rgb, depth, rgbd.intrinsics, rgbd.depth_unit_m, T_base_camera)
ranking = pickorder.rank_instances(rgbd)
masks = np.stack([instance.mask for instance in ranking])
plan = pickorder.plan_grasps(ranking)
scene_grasps = plan.grasps
module_or_object = object()


class IdleRobot:
    look = stop = refusal = lambda *_: None

    def pick(self, pick):
        return pickorder.Outcome.DRY_RUN


camera = my_camera = Scene(Block(0.5, 0))
robot, T_base_bin = IdleRobot(), BIN.T_camera_box


def has_ik(T_base_grasp):
    return True


def network(points_m, mask):
    pose = np.eye(4)
    pose[:3, 3] = np.nanmean(points_m[mask], axis=0)
    return [pose], [1.0], [0.08]


def my_method(rgb, depth):
    return np.stack([depth < 650]), np.ones(1)


def write_files():
    """Into the current folder."""
    Image.fromarray(rgb).save("colour.jpg")
    Image.fromarray(depth).save("depth.tif")
    shutil.copy(Path(pickorder.__file__).with_name("demo_frame") / "camera.json", "intrinsics.json")
    shutil.copy(Path(__file__).parents[1] / "examples" / "cell.toml", ".")
    list(pickorder.clear_bin(camera, robot, "suction", region=BIN, log="run-1"))
    write_syntable(Path("SynTable"), [pile()] * 12)
