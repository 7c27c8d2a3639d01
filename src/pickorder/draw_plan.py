"""Grasps drawn over a frame."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from pickorder.collision import as_grasps, usual_gripper
from pickorder.errors import InputError
from pickorder.frame import RGBD
from pickorder.grasp import Grasp, Plan
from pickorder.gripper import Cup, Gripper
from pickorder.poses import transform

if TYPE_CHECKING:
    from PIL.Image import Image

BEST_COLOUR = (255, 214, 40)
_OTHER_COLOUR, _EDGE_COLOUR = (255, 255, 255, 150), (18, 20, 26)
_STEM_M = 0.04
_MOST_GRASPS = 4


def draw_grasps(rgbd: RGBD, plan: Plan | Iterable[Grasp], picture: Image | None = None) -> Image:
    """A copy of `picture`, or the colour image, with the best grasp in yellow and a few others in white."""
    from PIL import Image, ImageDraw

    if not isinstance(rgbd, RGBD):
        raise InputError(f"draw_grasps takes the frame first, such as ranking.rgbd; got {type(rgbd).__name__}")
    if not isinstance(picture, Image.Image | None):
        raise InputError(f"picture must be a PIL image, such as ranking.draw(); got {type(picture).__name__}")
    picture = Image.fromarray(rgbd.rgb) if picture is None else picture.convert("RGB")
    if picture.size != rgbd.shape[::-1]:
        raise InputError(f"The picture is {picture.size} but the frame is {rgbd.shape[::-1]}")
    grasps = plan.grasps if isinstance(plan, Plan) else sorted(as_grasps(plan), key=lambda grasp: -grasp.score)
    gripper = (isinstance(plan, Plan) and plan.gripper) or usual_gripper(grasps)
    unit = max(1.0, picture.width / 640)
    zoom = max(1, round(3 / unit))  # Pillow does not smooth lines, so they are drawn large and then reduced
    layer = Image.new("RGBA", (picture.width * zoom, picture.height * zoom))
    pen = ImageDraw.Draw(layer)
    for grasp in reversed(distinct(grasps, _MOST_GRASPS)):
        pixels = [(rgbd.require_intrinsics().project(line) + 0.5) * zoom for line in outline_m(grasp, gripper)]
        strokes = [(_EDGE_COLOUR, 5), (BEST_COLOUR, 3)] if grasp is grasps[0] else [(_OTHER_COLOUR, 1.3)]
        for colour, width_px in strokes:
            for line in pixels:
                if (np.abs(line) < 4 * max(layer.size)).all():  # not behind the camera or far out of view
                    pen.line(line.ravel().tolist(), colour, round(width_px * unit * zoom), joint="curve")
    marks = layer.reduce(zoom)
    picture.paste(marks, mask=marks)
    return picture


def distinct(grasps: Iterable[Grasp], count: int) -> list[Grasp]:
    """The first `count` grasps that are not on top of each other."""
    kept: list[Grasp] = []
    for grasp in grasps:
        if len(kept) < count and all(np.linalg.norm(grasp.position_m - one.position_m) > 0.02 for one in kept):
            kept.append(grasp)
    return kept


def outline_m(grasp: Grasp, gripper: Gripper) -> list[np.ndarray]:
    """Polylines in the camera frame: the lip or the fingers, and a stem back along the approach."""
    if isinstance(gripper, Cup):
        angles = np.linspace(0, 2 * np.pi, 25)
        lip = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1) * gripper.diameter_m / 2
        lines = [lip, np.array([(0, 0, 0), (0, 0, -_STEM_M)])]
    else:
        x = (gripper.max_width_m if grasp.width_m is None else grasp.width_m) / 2
        y, z = gripper.finger_width_m / 2, -gripper.finger_length_m
        lines = [
            np.array([(-x, 0, 0), (-x, 0, z), (x, 0, z), (x, 0, 0)]),
            np.array([(0, 0, z), (0, 0, z - _STEM_M)]),
            *(np.array([(side, -y, 0), (side, y, 0)]) for side in (-x, x)),
        ]
    return [transform(grasp.T_camera_grasp, line) for line in lines]
