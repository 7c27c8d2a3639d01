"""Procedural objects of the kinds that end up in bins."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from . import textures
from .meshes import Body, Mesh, box, hull, hull_around, loft, make_mesh, pose, rod, solid


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _turned(profile_m: list[tuple[float, float]], texture: np.ndarray, oval: float = 1, roundness: float = 1) -> Mesh:
    return loft([(r, r * oval, z) for r, z in profile_m], texture, roundness)


def carton(rng: Generator) -> Body:
    height_m = log_uniform(rng, 0.05, 0.27)
    x, y = height_m * rng.uniform(0.3, 1), np.clip(height_m * rng.uniform(0.12, 0.7), 0.015, 0.1)
    texture = textures.for_object(rng, printed=0.8)
    if rng.random() < 0.75:
        return solid("carton", box((x, y, height_m), texture))
    bevel_m = 0.15 * min(x, y)
    rings = [(bevel_m, 0), (0, bevel_m), (0, height_m - bevel_m), (bevel_m, height_m)]
    return solid("carton", loft([(x / 2 - b, y / 2 - b, z) for b, z in rings], texture, rng.uniform(0.1, 0.7), 3))


def can(rng: Generator) -> Body:
    r, h = log_uniform(rng, 0.013, 0.06), log_uniform(rng, 0.04, 0.23)
    if rng.random() < 0.12:  # a wide tin
        r, h = rng.uniform(0.06, 0.11), rng.uniform(0.03, 0.1)
    top = r * rng.choice([1, 1, rng.uniform(1, 1.4)])
    side = _turned([(r, 0), (top, h)], textures.for_object(rng, printed=0.8))
    lip = top * rng.uniform(1, 1.08)
    rim = h + rng.uniform(0.002, 0.008)
    profile = [(lip, h * rng.uniform(0.88, 1)), (lip, rim), (0.9 * lip, rim), (0.88 * lip, h + 0.001)]
    meshes = [side, _turned(profile, textures.for_object(rng, printed=0.2))]
    return Body("can", meshes, [hull_around(meshes)])


def bottle(rng: Generator) -> Body:
    h = log_uniform(rng, 0.07, 0.25)
    r, shoulder, oval = h * rng.uniform(0.12, 0.28), h * rng.uniform(0.5, 0.8), rng.choice([1, rng.uniform(0.45, 1)])
    neck = r * oval * rng.uniform(0.3, 0.75)
    waist = r * rng.uniform(0.85, 1.05)
    rings = [(0.85 * r, 0), (r, 0.04 * h), (waist, shoulder / 2), (r, shoulder), (0.8 * r, (shoulder + 0.88 * h) / 2)]
    texture = textures.for_object(rng, printed=0.7)
    flask = loft([*((a, a * oval, z) for a, z in rings), (neck, neck, 0.88 * h)], texture, rng.uniform(0.6, 1))
    return solid("bottle", flask, _turned([(1.1 * neck, 0.87 * h), (1.1 * neck, h)], textures.plain(rng)))


def vessel(rng: Generator) -> Body:
    """A bowl, cup, mug or roll of tape: hollow, so it collides as a base and a ring of staves."""
    is_bowl = rng.random() < 0.45
    r = rng.uniform(0.05, 0.1) if is_bowl else rng.uniform(0.025, 0.055)
    h = r * (rng.uniform(0.3, 0.9) if is_bowl else rng.uniform(0.6, 2.8))
    foot, wall_m = (rng.uniform(0.35, 0.7) if is_bowl else rng.uniform(0.7, 1)), rng.uniform(0.003, 0.007)
    outer = [(r * (foot + (1 - foot) * t**0.6), h * t) for t in np.linspace(0, 1, 5)]
    inner = [(a - wall_m, max(z, wall_m)) for a, z in reversed(outer)]
    texture = textures.for_object(rng, printed=0.35)
    meshes = [_turned(outer + inner, texture)]
    if rng.random() < 0.35:  # a lining of another colour
        meshes.append(_turned([(a - 0.001, z + 0.001) for a, z in inner[::-1] + inner[1:]], textures.plain(rng)))
    points_m = meshes[0].vertices_m
    rim_m = points_m[np.hypot(*points_m[:, :2].T) > 1e-4]
    turn = np.arctan2(rim_m[:, 1], rim_m[:, 0])
    hulls = [hull(rim_m[np.cos(turn - a) > 0.78]) for a in np.arange(6) * np.pi / 3]
    hulls.append(hull(points_m[points_m[:, 2] <= wall_m]))
    if not is_bowl and rng.random() < 0.5:
        arc = [(0.9 * r + 0.7 * r * np.sin(a), 0, h * (0.5 + 0.3 * np.cos(a))) for a in np.linspace(0, np.pi, 5)]
        handle = [rod(a, b, 0.005, texture) for a, b in pairwise(arc)]
        meshes += handle
        hulls.append(hull_around(handle))
    return Body("vessel", meshes, hulls)


def _dented(rng: Generator, mesh: Mesh, depth_m: float, wavelength_m: float) -> Mesh:
    waves = np.sin(mesh.vertices_m @ rng.normal(0, 2 * np.pi / wavelength_m, (3, 8)) + rng.uniform(0, 7, 8))
    return make_mesh(mesh.vertices_m + waves @ rng.normal(0, depth_m / 2, (8, 3)), mesh.faces, mesh.texture)


def bag(rng: Generator) -> Body:
    length_m = log_uniform(rng, 0.08, 0.22)
    half_width_m, half_thick_m = length_m * rng.uniform(0.2, 0.42), length_m * rng.uniform(0.05, 0.16)
    t = np.linspace(-1, 1, 12)
    swell = (1 - np.abs(t) ** 2.5) * 0.95 + 0.05
    rings = np.column_stack([half_thick_m * swell, half_width_m * (1 - 0.1 * swell), t * length_m / 2])
    mesh = loft(rings, textures.for_object(rng, printed=0.85)).moved(pose(rotvec_rad=(0, np.pi / 2, 0)))
    return solid("bag", _dented(rng, mesh, 0.002, 0.08))


def lump(rng: Generator) -> Body:
    """A ball, a fruit or a soft toy with limbs."""
    r, texture = log_uniform(rng, 0.018, 0.055), textures.for_object(rng, printed=0.2)
    arc = np.linspace(0.15, np.pi - 0.15, 9)

    def blob(radius_m: float, stretch: float) -> Mesh:
        return _turned([(radius_m * np.sin(a), -radius_m * stretch * np.cos(a)) for a in arc], texture)

    meshes = [_dented(rng, blob(r, rng.uniform(0.8, 1.6)), r * rng.uniform(0, 0.12), 5 * r)]
    for _ in range(rng.choice([0, 0, 2, 4])):
        texture = texture if rng.random() < 0.6 else textures.plain(rng)
        limb = blob(r * rng.uniform(0.3, 0.7), rng.uniform(1, 2.5))
        meshes.append(limb.moved(pose(rotvec_rad=rng.normal(0, 2, 3)) @ pose((0, 0, 1.1 * r))))
    return solid("lump", *meshes)


def flat_pack(rng: Generator) -> Body:
    """A book, or a card with its product under a blister."""
    x = log_uniform(rng, 0.08, 0.25)
    y, texture = x * rng.uniform(0.4, 0.8), textures.for_object(rng, printed=0.9)
    if rng.random() < 0.55:
        z = rng.uniform(0.008, 0.035)
        cover = [box((x, y, 0.002), texture, (0, 0, side * z / 2)) for side in (-1, 1)]
        pages = box((x - 0.004, y - 0.004, z), texture if rng.random() < 0.5 else textures.plain(rng))
        return Body("book", [*cover, pages], [hull_around(cover)])
    a, b, z = x * rng.uniform(0.2, 0.38), y * rng.uniform(0.2, 0.42), rng.uniform(0.008, 0.025)
    blister = loft([(a, b, 0), (0.85 * a, 0.85 * b, z)], textures.for_object(rng), 0.5, 3)
    return solid("blister", box((x, y, 0.004), texture), blister.moved(pose((0.1 * x, 0, 0))))


def tool(rng: Generator) -> Body:
    """A pen, screwdriver, hammer or pair of pliers."""
    length_m, r = log_uniform(rng, 0.1, 0.26), rng.uniform(0.006, 0.016)
    grip, metal = textures.for_object(rng, printed=0.2), textures.plain(rng)
    joint_m, tip_m = (length_m * rng.uniform(0.4, 0.85), 0, 0), (length_m, 0, 0)
    kind = rng.integers(4)
    spread_m = [-0.15 * length_m, 0.15 * length_m] if kind == 0 else [0.0]
    meshes = [rod((0, y, 0), joint_m, r / len(spread_m) ** 0.5, grip, rng.uniform(0.6, 1)) for y in spread_m]
    meshes.append(rod(joint_m, tip_m, r * rng.uniform(0.35, 1.1), metal, rng.uniform(0.5, 1)))
    if kind == 1:
        meshes.append(rod((length_m, -0.2 * length_m, 0), (length_m, 0.2 * length_m, 0), 1.2 * r, metal))
    return solid("tool", *meshes)


def assembly(rng: Generator) -> Body:
    """A bracket, fitting or toy: blocks and bars fixed to one another."""
    size_m, texture = log_uniform(rng, 0.04, 0.13), textures.for_object(rng, printed=0.15)
    at_m, meshes, motley = np.zeros(3), [], rng.random() < 0.3
    for step in range(rng.integers(2, 5)):
        along_m = np.eye(3)[(step + rng.integers(2)) % 3] * size_m * rng.uniform(0.4, 1)
        texture = textures.plain(rng) if motley else texture
        if rng.random() < 0.5:
            meshes.append(box(along_m + size_m * rng.uniform(0.1, 0.5, 3), texture, at_m + along_m / 2))
        else:
            meshes.append(rod(at_m, at_m + along_m, size_m * rng.uniform(0.08, 0.25), texture))
        at_m = at_m + along_m * rng.choice([0.5, 1])
    return solid("assembly", *meshes)


def rack(rng: Generator) -> Body:
    """Rails and rungs, through which other objects show."""
    x, y, r = rng.uniform(0.1, 0.22), rng.uniform(0.05, 0.12), rng.uniform(0.003, 0.007)
    texture = textures.for_object(rng, printed=0)
    meshes = [rod((0, side, 0), (x, side, 0), 1.3 * r, texture) for side in (0, y)]
    meshes += [rod((at, 0, 0), (at, y, 0), r, texture) for at in np.linspace(0, x, rng.integers(2, 8))]
    return Body("rack", meshes, [hull_around(meshes)])


def looped(rng: Generator) -> Body:
    """A whisk, a clamp or a ring: thin loops, often on a shaft."""
    a, r, texture = log_uniform(rng, 0.015, 0.05), rng.uniform(0.002, 0.007), textures.plain(rng)
    b, turns = a * rng.uniform(0.5, 1), np.linspace(0, 2 * np.pi, 9)
    path_m = np.column_stack([a * np.cos(turns) - a, b * np.sin(turns), 0 * turns])
    placings = [
        [pose()],
        [pose((0, side * b, 0)) for side in (-1, 1)],
        [pose(rotvec_rad=(turn, 0, 0)) for turn in (0, 1, 2)],
    ][rng.integers(3)]
    meshes = [rod(p, q, r, texture).moved(T) for T in placings for p, q in pairwise(path_m)]
    hulls = [hull_around(meshes)]
    if len(placings) > 1 or rng.random() < 0.5:
        tip_m = (rng.uniform(0.05, 0.13), 0, 0)
        meshes.append(rod((0, 0, 0), tip_m, rng.uniform(0.005, 0.012), textures.plain(rng), rng.uniform(0.3, 1)))
        hulls.append(hull(meshes[-1].vertices_m))
    return Body("looped", meshes, hulls)


KINDS: dict[Callable[[Generator], Body], float] = {
    carton: 0.25, can: 0.15, bottle: 0.09, vessel: 0.09, bag: 0.07, lump: 0.07,
    flat_pack: 0.09, tool: 0.08, assembly: 0.06, rack: 0.02, looped: 0.03,
}  # fmt: skip


def random_shape(rng: Generator) -> Body:
    return list(KINDS)[rng.choice(len(KINDS), p=list(KINDS.values()))](rng).centred()


def repainted(rng: Generator, body: Body) -> Body:
    """The same geometry in other colours, so that a small library of scans is not learnt by heart."""
    if rng.random() < 0.3:
        texture = textures.for_object(rng, printed=0.3)
        return replace(body, meshes=[make_mesh(m.vertices_m, m.faces, texture) for m in body.meshes])
    channels = rng.permutation(3)
    return replace(body, meshes=[replace(m, texture=m.texture[..., channels]) for m in body.meshes])
