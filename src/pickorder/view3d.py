"""Rankings and plans as Open3D geometry, in the camera frame. Needs `pip install "pickorder[open3d]"`."""

from __future__ import annotations

from typing import Any

import numpy as np

from pickorder.draw import rank_colour
from pickorder.draw_plan import BEST_COLOUR, distinct, outline_m
from pickorder.errors import require
from pickorder.frame import RGBD
from pickorder.grasp import Grasp, Plan
from pickorder.gripper import Gripper, as_gripper
from pickorder.ranking import Instance, Ranking
from pickorder.solids import openings_m, solids

_NUMBER_HEIGHT_M = 0.02
_MOST_GRASPS = 8


def point_cloud(source: RGBD | Instance | Ranking) -> Any:
    """An `open3d.geometry.PointCloud` of a frame or of one instance, or of a ranking with its objects tinted by rank."""
    o3d = require("open3d", "open3d")
    rgbd = source if isinstance(source, RGBD) else source.rgbd
    kept = rgbd.valid & source.mask if isinstance(source, Instance) else rgbd.valid
    colours = rgbd.rgb[kept] / 255
    if isinstance(source, Ranking):
        labels = source.labels[kept]
        tints = np.array([(0, 0, 0), *(rank_colour(instance.rank) for instance in source)]) / 255
        colours = 0.5 * colours + 0.5 * tints[labels]
    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(rgbd.points_m[kept].astype(np.float64)))
    cloud.colors = o3d.utility.Vector3dVector(colours)
    return cloud


def point_clouds(ranking: Ranking) -> list[Any]:
    """One point cloud for each instance, in pick order and in its own colours."""
    return [point_cloud(instance) for instance in ranking]


def gripper_mesh(grasp: Grasp, gripper: Gripper | str) -> Any:
    """An `open3d.geometry.TriangleMesh` of the tool at the grasp: the solids that the collision check uses."""
    meshes, gripper = require("open3d", "open3d").geometry.TriangleMesh, as_gripper(gripper)
    mesh = meshes()
    for solid in solids(gripper, openings_m([grasp], gripper)[0]):
        length_m = solid.back_m - solid.front_m
        for x_m in solid.centres_x_m():
            if solid.round:
                part = meshes.create_cylinder(solid.half_x_m, length_m)
            else:
                part = meshes.create_box(2 * solid.half_x_m, 2 * solid.half_y_m, length_m)
            mesh += part.translate((x_m, 0, -solid.front_m - length_m / 2), relative=False)
    mesh.transform(grasp.T_camera_grasp.copy()).compute_vertex_normals()
    return mesh.paint_uniform_color(np.divide(BEST_COLOUR, 255))


def geometries(ranking: Ranking, plan: Plan | None = None) -> list[Any]:
    """What `show` shows: the tinted cloud, each object's number, the tool at the best grasp, outlines of the next."""
    o3d = require("open3d", "open3d")
    shown = [point_cloud(ranking), *(_number(o3d, instance) for instance in ranking if len(instance.points_m))]
    if plan and plan.gripper:
        shown.append(gripper_mesh(plan.grasps[0], plan.gripper))
        for grasp in distinct(plan.grasps, _MOST_GRASPS)[1:]:
            lines_m = outline_m(grasp, plan.gripper)
            ends_m = np.concatenate([np.repeat(line_m, 2, axis=0)[1:-1] for line_m in lines_m])
            pairs = o3d.utility.Vector2iVector(np.arange(len(ends_m), dtype=np.int32).reshape(-1, 2))
            outline = o3d.geometry.LineSet(o3d.utility.Vector3dVector(ends_m), pairs)
            shown.append(outline.paint_uniform_color((1.0, 0.5, 0.0)))
    return shown


def show(ranking: Ranking, plan: Plan | None = None) -> None:
    """Open a window on the scene from the camera's side, and wait until it is closed."""
    shown = geometries(ranking, plan)
    centre_m = next((one.points_m.mean(0) for one in ranking if len(one.points_m)), shown[0].get_center())
    require("open3d", "open3d").visualization.draw_geometries(
        shown,
        "pickorder",
        1280,
        960,
        lookat=np.float64(centre_m),
        front=(0.0, 0.4, -1.0),
        up=(0.0, -1.0, 0.0),
        zoom=0.4,
    )


def _number(o3d: Any, instance: Instance) -> Any:
    """The instance's place in the order, as a mesh that faces the camera from just in front of it."""
    text = o3d.t.geometry.TriangleMesh.create_text(str(instance.rank + 1)).to_legacy()
    faces = np.asarray(text.triangles)
    text.triangles = o3d.utility.Vector3iVector(np.vstack([faces, faces[:, ::-1]]))  # the viewer hides back faces
    text.scale(_NUMBER_HEIGHT_M / text.get_axis_aligned_bounding_box().get_extent()[1], text.get_center())
    text.rotate(np.diag([1.0, -1.0, -1.0]))
    col, row = instance.pixel_xy
    text.translate(instance.rgbd.points_at(row, col) - (0, 0, 0.02), relative=False)
    return text.paint_uniform_color((1.0, 1.0, 1.0))
