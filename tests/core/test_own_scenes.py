"""Scenes that often defeat segmenters and planners, ray-cast exactly and run with the shipped model's defaults."""

import numpy as np
import pytest
from drawn_scenes import iou, owners
from grasp_scenes import Ball, Brick, Scene, brick, pose
from PIL import Image

import pickorder
from pickorder import RGBD, Intrinsics, rank_instances
from pickorder.files import write_image


def bin_walls(shift_m=0.0, height_m=0.14):
    """Around an inside of 40 x 30 cm."""
    ends = [brick((0.01, 0.32, height_m), shift_m + side * 0.205) for side in (-1, 1)]
    return ends + [brick((0.42, 0.01, height_m), shift_m, side * 0.155) for side in (-1, 1)]


def photo(scene):
    """The scene's frame, lit from one side and with the grain of a camera."""
    flat = scene.rgbd()
    points_m = np.nan_to_num(flat.points_m)
    normals = np.cross(*(np.gradient(points_m, axis=axis) for axis in (1, 0)))
    light = np.abs(normals @ (0.3, 0.2, 0.93)) / np.maximum(np.linalg.norm(normals, axis=-1), 1e-12)
    rng = np.random.default_rng(0)
    rgb = flat.rgb * (0.55 + 0.45 * light[..., None]) + rng.normal(0, 3, flat.rgb.shape)
    return RGBD(rgb.clip(0, 255), flat.depth + rng.normal(0, 0.001, flat.shape), flat.intrinsics)


@pytest.mark.parametrize(("focal_px", "tilt_deg", "noise_m"), [(380, 30, 0.002), (900, 20, 0.003), (600, 0, 0.006)])
def test_defaults_hold_with_noisy_depth_another_lens_and_a_tilted_view(focal_px, tilt_deg, noise_m):
    objects = [brick((0.16, 0.1, 0.04)), brick((0.06, 0.14, 0.04), 0.04, 0, 20, 0.04), Ball(0.04, (-0.15, 0.02, 0.04))]
    scene = Scene(objects, tilt_deg=tilt_deg, lens=Intrinsics(focal_px, focal_px, 330, 232, (-0.05, 0.02, 0, 0)))
    clean = photo(scene)
    rng = np.random.default_rng(1)
    depth_m = (clean.depth + rng.normal(0, noise_m, clean.shape)) * (rng.random(clean.shape) > 0.1)
    ranking = rank_instances(RGBD(clean.rgb, depth_m))
    first, check = owners(ranking, scene.labels)[0], ranking.rgbd.check()
    assert first in (2, 3) and iou(ranking[0].mask, scene.labels == first) > 0.8
    assert check.valid_share == pytest.approx(0.9, abs=0.01)
    assert (check.near, check.far) == pytest.approx(np.percentile(scene.depth_m, (1, 99)), rel=0.03)


@pytest.mark.parametrize("shift_m", [0, 0.02])
def test_an_empty_bin_has_no_instances_even_when_it_has_shifted(shift_m):
    scene = Scene([], bin_walls(shift_m))
    rgbd, inside = photo(scene), scene.box(brick((0.4, 0.3, 0.14)))
    assert [len(rank_instances(rgbd, region=region)) for region in (None, inside)] == [0, 0]


def test_a_table_whose_edge_is_in_a_45_degree_view_is_never_an_object():
    can = [Brick((0.06, 0.025, 0.11), pose((0, 0, 0.155), (0, 0, yaw_deg))) for yaw_deg in (0, 45, 90, 135)]
    scene = Scene([can], [brick((0.9, 0.4, 0.02), base_m=0.08)], tilt_deg=45)
    (only,) = rank_instances(photo(scene))
    assert iou(only.mask, scene.labels == 1) > 0.8


def test_a_flat_object_by_a_tall_wall_gets_the_grasp_that_fits_and_not_the_best_score():
    scene = Scene([brick((0.05, 0.05, 0.015), 0.17)], bin_walls())
    into_the_wall, along_it = (scene.grasp((0.17, 0, 0.004), 0.06, yaw, score=s) for yaw, s in [(0, 0.9), (90, 0.1)])
    jaws = pickorder.Jaws(0.085, finger_length_m=0.16, body=())
    plan = pickorder.plan_grasps(scene.ranking(), lambda rgbd, target: [into_the_wall, along_it], gripper=jaws)
    assert scene.clearance_m(into_the_wall, jaws) < 0 < scene.clearance_m(along_it, jaws)
    assert [grasp.score for grasp in plan.grasps] == [0.1]


@pytest.mark.parametrize("count", [0, 1, 300])
def test_saved_labels_have_16_bits(tmp_path, count):
    labels = np.arange(1, 301).reshape(15, 20)
    labels[labels > count] = 0
    write_image(tmp_path / "l.png", pickorder.Ranking.from_masks(RGBD(labels * 0, labels * 1.0), labels).labels)
    assert (np.asarray(Image.open(tmp_path / "l.png")) == labels).all() and (tmp_path / "l.png").read_bytes()[24] == 16


def test_the_fields_mean_what_the_terms_say():
    lower, upper = brick((0.2, 0.1, 0.03)), brick((0.06, 0.2, 0.03), base_m=0.03)
    scene, amodal = Scene([lower, upper]), Scene([lower]).labels == 1
    top, bottom = rank_instances(photo(scene), masks=scene.labels)
    assert (top.covered_by, bottom.covered_by) == ([], [top])
    assert (bottom.mask == (amodal & ~top.mask)).all()
    assert bottom.visibility == pytest.approx(bottom.area_px / amodal.sum(), abs=0.15)
