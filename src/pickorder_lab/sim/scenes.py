"""Random scenes: a place, the objects in it, and how they were put there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from . import containers, physics, shapes, surroundings
from .awkward import random_awkward
from .household import drink, random_household
from .meshes import Body, pose

PLACES = {"tote": 0.5, "table": 0.45, "shelf": 0.05}
EMPTY_SHARE = 0.04
CROSSED_SHARE = 0.2  # of tables: objects that show on both sides of another, which chance seldom gives
STUFFED_SHARE = 0.2  # of totes: goods on end in a low carton, of which only slivers show
SPARSE_SHARE = 0.25  # a few objects, anywhere: without these, whatever lies away from a pile is learnt as background
THEMES = [
    (shapes.flat_pack, shapes.flat_pack, shapes.bag),  # which depth hardly tells apart
    (shapes.carton, drink, shapes.can),  # which look like the carton that holds them
    (random_awkward, random_awkward, shapes.tool),  # which cross and hide each other in many places
]
EXTRAS = [
    (surroundings.robot, 0.25),
    (surroundings.reaching_arm, 0.15),
    (surroundings.reaching_arm, 0.05),  # some robots have two
    (surroundings.cable, 0.15),
    (surroundings.machinery, 0.2),
]


@dataclass(frozen=True)
class Scene:
    place: str
    size_m: np.ndarray  # of the work area, which is centred on the origin and stands on z = 0
    fixtures: Sequence[Body]
    objects: Sequence[Body]
    T_world_objects: np.ndarray  # (N, 4, 4)
    rests_on: np.ndarray  # [a, b]: b bears part of a's weight


def random_object(rng: Generator, library: Sequence[Body], library_share: float = 0.4) -> Body:
    if library and rng.random() < library_share:
        stretch = np.exp(rng.normal(0, rng.choice([0, 0.25]), 3))
        body = library[int(rng.integers(len(library)))].scaled(rng.uniform(0.8, 1.4) * stretch)
        return shapes.repainted(rng, body) if rng.random() < 0.6 else body
    kind = (shapes.random_shape, random_awkward, random_household)[rng.choice(3, p=(0.57, 0.23, 0.2))]
    return _reprinted(rng, kind(rng), library)


def _reprinted(rng: Generator, body: Body, library: Sequence[Body]) -> Body:
    """Sometimes in a scan's print, which is more like a photograph than ours are."""
    if not library or rng.random() > 0.25:
        return body
    old, new = body.meshes[0].texture, library[int(rng.integers(len(library)))].meshes[0].texture
    if (new == new[0, 0]).all():  # a mesh with no print
        return body
    return replace(body, meshes=[replace(m, texture=new) if m.texture is old else m for m in body.meshes])


def random_scene(rng: Generator, library: Sequence[Body] = (), empty: bool = False, place: str | None = None) -> Scene:
    place = place or str(rng.choice(list(PLACES), p=list(PLACES.values())))
    if place == "tote" and not empty and rng.random() < STUFFED_SHARE:
        size_m = rng.uniform((0.2, 0.15, 0.06), (0.36, 0.24, 0.15))
        return settled_scene(place, size_m, _fixtures(rng, place, size_m, 0.8), *_stuffed(rng, library, size_m))
    sparse = rng.random() < SPARSE_SHARE
    length_m = rng.uniform(0.4, 0.9) if sparse and place == "table" else rng.uniform(0.24, 0.6)
    height_m = rng.uniform(0.3, 0.45) if place == "shelf" else shapes.log_uniform(rng, 0.06, 0.24)
    if brimming := place == "tote" and not sparse and rng.random() < 0.25:
        length_m, height_m = rng.uniform(0.2, 0.32), rng.uniform(0.05, 0.16)
    size_m = np.array([length_m, length_m * rng.uniform(0.6, 0.95), height_m])
    fixtures = _fixtures(rng, place, size_m, carton_share=0.5 if brimming else 0.1)
    if place == "table" and not empty and rng.random() < CROSSED_SHARE:
        return settled_scene(place, size_m, fixtures, *_crossed(rng, library, size_m))

    neat = rng.random() < {"tote": 0.15, "table": 0.5, "shelf": 0.8}[place]
    count = int(rng.integers(2, 13) if neat or place == "shelf" else rng.integers(5, 16 if brimming else 23))
    count = int(rng.integers(1, 13 if place == "table" else 7)) if sparse else count
    count = 0 if empty or rng.random() < EMPTY_SHARE else count
    copies = rng.random() < 0.2
    # Neat scenes lean to cartons and cans, which stack and stand flush against each other.
    favoured = (shapes.carton, shapes.carton, shapes.can) if neat else THEMES[rng.integers(len(THEMES))]
    favoured_share = 0.45 if neat else 0.75 * (rng.random() < 0.3)
    kinds = [
        _reprinted(rng, favoured[rng.integers(3)](rng).centred(), library)
        if rng.random() < favoured_share
        else random_object(rng, library)
        for _ in range(rng.integers(1, 3) if copies else count)
    ]
    longest_m = min(0.8 * size_m[1], 0.28) if place != "table" else 0.36
    if place == "table" and rng.random() < 0.25:  # large things among small ones
        kinds = [body.scaled(rng.choice([0.7, 1, 2])) for body in kinds]
    kinds = [body.scaled(min(1, longest_m / body.size_m.max())) for body in kinds]
    objects = [kinds[k % len(kinds)] for k in range(count)]
    if neat and copies and count:
        objects, T_start = _rows(rng, kinds[0], size_m)
    elif neat:
        T_start = arrange(rng, objects, size_m[:2], upright=True)
    else:
        spread = rng.uniform(0.3, 0.9) if place == "table" else rng.uniform(0.6, 1)
        T_start = arrange(rng, objects, size_m[:2] * (1 if sparse else spread))
    return settled_scene(place, size_m, fixtures, objects, T_start)


def settled_scene(
    place: str, size_m: np.ndarray, fixtures: Sequence[Body], objects: Sequence[Body], T_start: np.ndarray
) -> Scene:
    """Drop the objects; those that leave the work area are taken away."""
    T_world_objects, rests_on = physics.drop(fixtures, objects, T_start)
    margin_m = {"tote": 0.02, "table": 0.1, "shelf": 0.0}[place]
    inside = (np.abs(T_world_objects[:, :2, 3]) < size_m[:2] / 2 + margin_m).all(1)
    kept = np.flatnonzero(inside).tolist()
    return Scene(place, size_m, fixtures, [objects[k] for k in kept], T_world_objects[kept], rests_on[kept][:, kept])


def _fixtures(rng: Generator, place: str, size_m: np.ndarray, carton_share: float) -> list[Body]:
    half_m = size_m[:2] / 2 + 0.1
    if place == "shelf":
        return [containers.shelf(rng, size_m), surroundings.room(rng, half_m + 0.8, -rng.uniform(0.6, 1.2))]
    fixtures, top_m = [], 0.0
    if place == "tote":
        taper, top_m = rng.choice([0, rng.uniform(0.03, 0.35)]), -0.004
        if rng.random() < carton_share:
            fixtures = [containers.open_carton(rng, size_m)]
        else:
            plain = containers.crate(rng, size_m) if rng.random() < 0.25 else containers.tote(rng, size_m, taper)
            fixtures = [containers.moulded(rng, plain, size_m) if rng.random() < 0.25 else plain]
        if rng.random() < 0.12:  # an empty twin beside it
            beside_m = np.roll([1, 0, 0], rng.integers(2)) * (size_m + 2 * taper * size_m[2] + rng.uniform(0.06, 0.2))
            fixtures.append(replace(fixtures[0].moved(pose(beside_m * rng.choice([-1, 1]))), hulls_m=[]))
    floor_m = top_m if rng.random() < 0.2 else -rng.uniform(0.35, 0.85)
    if floor_m < top_m:
        fixtures.append(surroundings.table(rng, half_m - 0.08 * (place == "tote"), top_m, floor_m))
    fixtures.append(surroundings.room(rng, half_m, floor_m))
    if place == "tote" and rng.random() < 0.15:
        fixtures.append(Body("tags", surroundings.sheets(rng, half_m.max() + 0.05, 8, 0.25, top_m + 0.0002), []))
    for extra, share in EXTRAS:
        if rng.random() < share:
            fixtures.append(extra(rng, half_m, top_m))
    return fixtures


def _square_on(rng: Generator, body: Body) -> np.ndarray:
    """Standing as modelled, or lying on one of its sides."""
    lying = [(0, np.pi / 2, 0), (np.pi / 2, 0, 0), (0, 0, 0)][body.size_m.argmin()]
    return pose(rotvec_rad=lying if rng.random() < 0.4 and body.name != "vessel" else (0, 0, 0))


def arrange(
    rng: Generator, objects: Sequence[Body], area_m: np.ndarray, upright: bool = False, turns: Sequence[np.ndarray] = ()
) -> np.ndarray:
    """Starting poses that do not overlap: each object's bounding box sits on the ones before it."""
    poses, boxes_m = [], np.zeros((0, 2, 3))
    common_yaw = rng.uniform(0, 7) * rng.integers(2)
    for k, body in enumerate(objects):
        if turns:
            T = turns[k].copy()
        elif upright:
            yaw = common_yaw if rng.random() < 0.4 else rng.uniform(0, 7)
            T = pose(rotvec_rad=(0, 0, yaw)) @ _square_on(rng, body)
        else:
            T = pose(rotvec_rad=Rotation.from_quat(rng.normal(size=4)).as_rotvec())
        turned_m = body.vertices_m @ T[:3, :3].T
        low_m, high_m = turned_m.min(0), turned_m.max(0)
        half_m = (high_m - low_m)[:2] / 2 + 0.001
        centres_m = rng.uniform(-1, 1, (rng.integers(1, 6), 2)) * np.maximum(area_m / 2 - half_m, 0.01)
        if upright and len(boxes_m) and rng.random() < 0.55:  # on top of an earlier object, or flush beside it
            other_m = boxes_m[rng.integers(len(boxes_m)), :, :2]
            side = np.array([(0, 0), (0, 0), (0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)])[rng.integers(7)]
            beside_m = other_m.mean(0) + side * (np.ptp(other_m, axis=0) / 2 + half_m + 1e-4)
            if (np.abs(beside_m) + half_m < area_m / 2).all():
                centres_m = beside_m[None]
        near_m, far_m = centres_m[:, None] - half_m, centres_m[:, None] + half_m
        over = ((near_m < boxes_m[:, 1, :2]) & (far_m > boxes_m[:, 0, :2])).all(2)
        bases_m = (over * boxes_m[:, 1, 2]).max(1, initial=0) + 0.001
        best = bases_m.argmin()
        T[:3, 3] = *(centres_m[best] - (low_m + high_m)[:2] / 2), bases_m[best] - low_m[2]
        boxes_m = np.concatenate([boxes_m, [[low_m + T[:3, 3], high_m + T[:3, 3]]]])
        poses.append(T)
    return np.reshape(poses, (-1, 4, 4))


def _longest_along_x(rng: Generator, body: Body, length_m: float) -> Body:
    T = np.eye(4)
    T[:3, :3] = np.eye(3)[np.argsort(-body.size_m)[[0, 1, 2] if rng.random() < 0.6 else [0, 2, 1]]]
    T[2] *= np.linalg.det(T)
    return body.moved(T).scaled(length_m / body.size_m.max())


def _crossed(rng: Generator, library: Sequence[Body], size_m: np.ndarray) -> tuple[list[Body], np.ndarray]:
    """Lying objects, each with a narrower one across it or standing before it. Some are two, end to end."""

    def draw(length_m: float) -> Body:
        kind = (shapes.carton, shapes.carton, shapes.can, shapes.bottle, None)[rng.integers(5)]
        return _longest_along_x(rng, kind(rng).centred() if kind else random_object(rng, library), length_m)

    objects, poses = [], []
    for x_m in [[0.0], [-0.16, 0.16]][rng.integers(2)]:
        T_world_group = pose((x_m, rng.normal(0, 0.1 * size_m[1]), 0.001), (0, 0, rng.normal(0, 0.4)))
        length_m, over = rng.uniform(0.12, 0.26), draw(rng.uniform(0.1, 0.26))
        shares = [0.0] if rng.random() < 0.85 else [-0.26, 0.26]
        under = [draw(length_m / len(shares)) for _ in shares]
        _, width_m, top_m = np.max([body.size_m for body in under], 0)
        turn = pose(rotvec_rad=(0, 0, np.pi / 2 + rng.normal(0, 0.3)))
        if standing := rng.random() < 0.55:
            turn = turn @ pose(rotvec_rad=(0, np.pi / 2, 0))
        _, y_m, z_m = over.moved(turn).size_m / 2
        at_m = (-width_m / 2 - y_m - rng.uniform(0, 0.04), z_m) if standing else (0, top_m + z_m + 0.001)
        places = [pose((share * length_m, 0, body.size_m[2] / 2)) for share, body in zip(shares, under, strict=True)]
        objects += [*under, over]
        poses += [T_world_group @ T for T in (*places, pose((rng.normal(0, 0.08 * length_m), *at_m)) @ turn)]
    return objects, np.array(poses)


def _stuffed(rng: Generator, library: Sequence[Body], size_m: np.ndarray) -> tuple[list[Body], np.ndarray]:
    """Copies of a few goods, dropped on end so that they lean on each other and over the rim."""
    makers = [(drink, drink, shapes.carton, shapes.can, shapes.bottle, None)[k] for k in rng.integers(6, size=3)]
    kinds = [_reprinted(rng, make(rng).centred(), library) if make else random_object(rng, library) for make in makers]
    kinds = [_longest_along_x(rng, body, rng.uniform(0.1, 0.25)) for body in kinds[: rng.integers(1, 4)]]
    kinds = [body.scaled(min(1, 0.5 * size_m[1] / body.size_m[1:].max())) for body in kinds]
    objects = [kinds[k] for k in rng.integers(len(kinds), size=rng.integers(4, 15))]
    leans_rad = rng.normal(0, rng.uniform(0.05, 0.4), len(objects)) - np.pi / 2
    turns = [pose(rotvec_rad=(0, 0, rng.uniform(0, 7))) @ pose(rotvec_rad=(0, lean_rad, 0)) for lean_rad in leans_rad]
    return objects, arrange(rng, objects, size_m[:2], turns=turns)


def _rows(rng: Generator, body: Body, size_m: np.ndarray) -> tuple[list[Body], np.ndarray]:
    """Copies packed in rows, as they come from a supplier, with some already taken."""
    T = _square_on(rng, body)
    pitch_m = np.abs(T[:3, :3]) @ body.size_m + rng.uniform(0.001, 0.006)
    counts = np.clip(np.append(size_m[:2] // pitch_m[:2], rng.integers(1, 3) * (pitch_m[2] < 0.08)), 1, 4).astype(int)
    heights = np.maximum(counts[2] - (rng.random(counts[:2]) < 0.2), 0)
    cells = [cell for cell in np.ndindex(*counts) if cell[2] < heights[cell[:2]]][:24]
    offset = np.append((counts[:2] - 1) / 2, -0.5)
    poses = [pose((cell - offset) * pitch_m, (0, 0, rng.normal(0, 0.01))) @ T for cell in cells]
    return [body] * len(poses), np.reshape(poses, (-1, 4, 4))
