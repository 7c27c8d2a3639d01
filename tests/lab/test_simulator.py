import json
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
import trimesh
from click.testing import CliRunner

import pickorder
from pickorder_lab.cli import main
from pickorder_lab.frames import find_frames, read_labelled
from pickorder_lab.sim import containers, household, physics, scenes, shapes
from pickorder_lab.sim.library import load_body, load_library
from pickorder_lab.sim.meshes import Body, box, make_mesh, pose, solid, transform
from pickorder_lab.sim.render import Lens, Renderer, random_lens
from pickorder_lab.sim.sensor import sense

GREY = np.full((128, 128, 3), 128, np.uint8)
OVERHEAD = Lens(pose((0, 0, 1), (np.pi, 0, 0)), 400, 320, 240)
FLOOR = solid("floor", box((3, 3, 0.02), GREY, (0, 0, -0.01)))


def block(*size_m):
    return solid("block", box(size_m, GREY))


def simulate(folder, *options):
    arguments = ["simulate", folder, "--width", 96, "--height", 64, "--views", 2, "--workers", 1, *options]
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file() and p.suffix != ".npz"}


def test_depth_and_masks_match_pinhole_geometry():
    poses = np.array([pose((0, 0, 0.1)), pose((0.1, 0, 0.35))])
    renderer = Renderer([FLOOR], [block(0.2, 0.2, 0.2), block(0.2, 0.3, 0.0002)], poses)
    view = renderer.view(np.random.default_rng(0), OVERHEAD)
    assert view.depth_m[[0, 120, 120], [0, 130, 200]] == pytest.approx([1, 0.8, 0.65], abs=2e-4)
    assert renderer.amodal_masks(view)[0].sum() == (0.2 * 400 / 0.8) ** 2
    assert (view.labels == 1).sum() == 5000  # the sheet hides its right half


@pytest.mark.parametrize("seed", range(3))
def test_an_amodal_mask_is_the_object_seen_alone(seed):
    rng = np.random.default_rng(seed)
    scene = scenes.random_scene(rng)
    lens, renderer = random_lens(rng, scene, 160, 120), Renderer(scene.fixtures, scene.objects, scene.T_world_objects)
    masks = renderer.amodal_masks(renderer.view(rng, lens))
    assert masks.any()
    for body, T, mask in zip(scene.objects, scene.T_world_objects, masks, strict=True):
        assert ((Renderer([], [body], T[None]).view(rng, lens).labels > 0) != mask).sum() <= 1


def test_a_stack_settles_and_says_what_rests_on_what():
    start = np.array([pose((0, 0, 0.04)), pose((0, 0, 0.13)), pose((0.3, 0, 0.05))])
    poses, rests_on = physics.drop([], [block(0.1, 0.1, 0.06)] * 3, start)
    assert poses[:, 2, 3] == pytest.approx([0.03, 0.09, 0.03], abs=0.002)
    assert np.argwhere(rests_on).tolist() == [[1, 0]]


@pytest.mark.parametrize("container", [partial(containers.tote, taper=0), containers.open_carton, containers.crate])
def test_every_kind_of_shape_stays_in_a_container(container):
    rng, size_m = np.random.default_rng(0), np.array([0.5, 0.4, 0.3])
    objects = [
        kind(rng).centred() for kind in (household.KINDS if container is containers.open_carton else shapes.KINDS)
    ]
    poses, _ = physics.drop([container(rng, size_m)], objects, scenes.arrange(rng, objects, 0.8 * size_m[:2]))
    points_m = np.vstack([transform(T, body.vertices_m) for body, T in zip(objects, poses, strict=True)])
    assert points_m[:, 2].min() > -0.005 and points_m[:, 2].max() < 0.35
    assert (np.abs(points_m[points_m[:, 2] < 0.3, :2]) < size_m[:2] / 2 + 0.006).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_moulded_floor_has_ribs_too_low_to_be_objects(seed):
    rng = np.random.default_rng(seed)
    view = Renderer([containers.moulded(rng, FLOOR, np.array([0.4, 0.3]))], [], np.zeros((0, 4, 4))).view(rng, OVERHEAD)
    assert 0.0009 < np.ptp(view.depth_m) < 0.0051 and not view.labels.any()


def test_settling_ends_although_the_physics_keeps_diverging(monkeypatch):
    model = physics.build_spec([], [block(0.1, 0.1, 0.1)], pose((0, 0, 1))[None]).compile()
    restart = Mock(side_effect=[None] * 1000)  # as after each divergence, the clock stays at 0
    monkeypatch.setattr(physics.mujoco, "mj_step", restart)
    physics.settle(model, physics.mujoco.MjData(model))
    assert 0 < restart.call_count < 1000


def test_a_stretched_body_keeps_its_normals_square_to_its_faces():
    vertices_m = np.random.default_rng(0).normal(size=(3, 3))
    (mesh,) = (
        Body("facet", [make_mesh(vertices_m, np.array([[0, 1, 2]]), GREY)], []).scaled(np.array([0.5, 1, 2])).meshes
    )
    assert mesh.vertices_m == pytest.approx(vertices_m * (0.5, 1, 2))
    assert np.abs(np.diff(mesh.vertices_m, axis=0) @ mesh.normals[0].T).max() < 1e-9


def test_the_sensor_adds_noise_and_holes_but_no_bias():
    view = Renderer([FLOOR], [block(0.2, 0.2, 0.2)], pose((0, 0, 0.1))[None]).view(np.random.default_rng(0), OVERHEAD)
    depths = np.array([sense(np.random.default_rng(seed), view)[1] for seed in range(20)])
    errors_mm = (depths - 1000 * view.depth_m)[depths > 0]
    assert 0.02 < (depths == 0).mean() < 0.5
    assert abs(np.median(errors_mm)) < 1 and 0.3 < np.median(np.abs(errors_mm)) < 5


def test_a_resumed_run_and_a_parallel_one_write_the_same_frames(tmp_path):
    simulate(tmp_path / "a", "--scenes", 3, "--workers", 2)
    simulate(tmp_path / "b", "--scenes", 2)
    (tmp_path / "b" / "s0x000001_1").rename(tmp_path / "b" / ".s0x000001_1")  # as a killed run leaves it
    simulate(tmp_path / "b", "--scenes", 3)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    paths = find_frames([tmp_path / "b"])
    assert len(paths) == 6 and pickorder.read_frame(paths[0]).points_m.shape == (64, 96, 3)
    for frame in map(read_labelled, paths):
        assert all(mask[frame.labels == k].all() for k, mask in enumerate(frame.amodal, 1))
    refused = simulate(tmp_path / "b", "--scenes", 4, "--empty")
    assert refused.exit_code == 1 and "with other empty" in refused.output


def test_scenes_can_be_kept_to_one_place(tmp_path):
    simulate(tmp_path, "--scenes", 4, "--place", "shelf", "--empty")
    assert [json.loads(path.read_text())["place"] for path in tmp_path.glob("*/scene.json")] == ["shelf"] * 8


def test_the_users_meshes_are_used_and_millimetres_need_their_unit(tmp_path):
    (tmp_path / "parts").mkdir()
    trimesh.creation.annulus(0.02, 0.04, 0.02).export(tmp_path / "parts" / "washer.STL", "stl")
    assert load_body(tmp_path / "parts" / "washer.STL").size_m == pytest.approx([0.08, 0.08, 0.02], abs=1e-4)
    simulate(tmp_path / "a", "--scenes", 3, "--objects", tmp_path / "parts")
    assert any("washer" in json.loads(path.read_text())["objects"] for path in tmp_path.glob("a/*/scene.json"))
    trimesh.creation.box((40, 40, 80)).export(tmp_path / "big.stl")
    assert load_body(tmp_path / "big.stl", 0.001).size_m == pytest.approx([0.04, 0.04, 0.08])
    refused = simulate(tmp_path / "b", "--objects", tmp_path)
    assert refused.exit_code == 1 and "big.stl would be 80 m across" in refused.output and not (tmp_path / "b").exists()


@pytest.mark.parametrize("thickness_m", [0.0005, 0.001, 0.002, 0.005])
def test_a_sheet_metal_part_is_one_solid_that_lies_on_the_floor(tmp_path, thickness_m):
    trimesh.creation.box((0.15, 0.1, thickness_m)).export(tmp_path / "plate.stl")
    plate = load_body(tmp_path / "plate.stl")
    poses, _ = physics.drop([], [plate], pose((0, 0, 0.02))[None])
    assert len(plate.hulls_m) == 1 and 0 < poses[0, 2, 3] < 0.003


def test_only_real_mesh_files_are_read(tmp_path):
    (tmp_path / "part.obj").mkdir()
    trimesh.creation.box((0.04, 0.04, 0.08)).export(tmp_path / "part.obj" / "a.stl")
    (tmp_path / "._a.stl").write_bytes(bytes(4096))
    assert [body.name for body in load_library(tmp_path)] == ["a"]
    trimesh.PointCloud(np.eye(3) / 10).export(tmp_path / "scan.ply")
    with pytest.raises(pickorder.InputError, match="point cloud"):
        load_body(tmp_path / "scan.ply")


def test_a_folder_that_cannot_be_used_is_named(tmp_path):
    (tmp_path / "seed0.json").write_text("")
    assert "Cannot read" in simulate(tmp_path).output
    assert "Cannot write" in simulate(tmp_path / "seed0.json" / "frames").output
    (tmp_path / ".s1x000000_0").write_text("in the way")
    assert "Cannot write" in simulate(tmp_path, "--scenes", 1, "--seed", 1, "--empty").output
