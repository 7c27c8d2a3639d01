"""What stands under and around the work area, which is centred on the origin, with its floor at z = 0."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from . import textures
from .meshes import Body, Mesh, box, loft, pose, rod, unit
from .shapes import log_uniform, random_shape


def _tiled(rng: Generator, mesh: Mesh) -> Mesh:
    repeats = np.ptp(mesh.vertices_m, axis=0).max() / log_uniform(rng, 0.15, 1.0)
    return replace(mesh, uv=mesh.uv * repeats)


def sheets(rng: Generator, spread_m: float, count: int, size_m: float, z_m: float) -> list[Mesh]:
    """Paper, tags and tape: print with no height."""
    sheets = []
    for k in range(count):
        texture = (textures.marker, textures.packaging, textures.plain)[rng.integers(3)](rng)
        sheet = box((*(size_m * rng.uniform(0.4, 1, 2)), 0.0001), texture)
        at_m = (*rng.uniform(-spread_m, spread_m, 2), z_m + 0.0001 * k)
        sheets.append(replace(sheet, uv=sheet.uv - 0.74).moved(pose(at_m, (0, 0, rng.uniform(0, 7)))))
    return sheets


def table(rng: Generator, half_m: np.ndarray, top_m: float, floor_m: float) -> Body:
    """Reaches at least half_m from the origin; its edges are often in view."""
    low_m, high_m = (sign * (half_m + [log_uniform(rng, 0.02, 0.7) for _ in "xy"]) for sign in (-1, 1))
    (x, y), centre_m, thick_m = (high_m - low_m) / 2, (high_m + low_m) / 2, rng.uniform(0.015, 0.05)
    slab = loft([(x, y, top_m - thick_m), (x, y, top_m)], textures.for_surface(rng), rng.choice([0.002, 0.15]), 4)
    meshes, legs = [_tiled(rng, slab)], textures.plain(rng)
    for at_m in np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)]) * (x - 0.04, y - 0.04):
        meshes.append(rod((*at_m, floor_m), (*at_m, top_m - thick_m - 0.01), 0.022, legs))
    meshes = [mesh.moved(pose((*centre_m, 0))) for mesh in meshes]
    if rng.random() < 0.3:
        meshes += sheets(rng, half_m.min(), int(rng.integers(1, 7)), 0.25, top_m + 0.0002)
    if rng.random() < 0.4:  # a wall behind it, with sockets and ducts
        y_m, fittings = high_m[1] + rng.uniform(0, 0.2), textures.plain(rng)
        meshes.append(_tiled(rng, box((4, 0.02, 3), textures.for_surface(rng), (0, y_m + 0.01, 0))))
        for _ in range(rng.integers(4)):
            size_m = (rng.choice([0.08, 3.0]), rng.uniform(0.01, 0.1), rng.uniform(0.04, 0.15))
            meshes.append(box(size_m, fittings, (rng.uniform(-x, x), y_m, rng.uniform(0.08, 0.4))))
        for _ in range(rng.integers(3)):  # plugs, with their leads
            at_m, lead = np.array([rng.uniform(-x, x), y_m - 0.02, rng.uniform(0.12, 0.3)]), textures.plain(rng)
            meshes.append(box(rng.uniform(0.03, 0.06, 3), lead, at_m))
            meshes.append(rod(at_m, (at_m[0] + rng.normal(0, 0.1), y_m - 0.01, top_m), 0.004, lead))
    return Body("table", meshes, [])


def _outside(rng: Generator, half_m: np.ndarray, gap_m: float) -> np.ndarray:
    """A point gap_m or more beyond the rectangle."""
    turn = rng.uniform(0, 2 * np.pi)
    direction = np.array([np.cos(turn), np.sin(turn)])
    return direction / np.abs(direction / (half_m + gap_m)).max()


def room(rng: Generator, half_m: np.ndarray, floor_m: float) -> Body:
    """Floor, walls, and furniture and litter well away from the work area."""
    meshes = [_tiled(rng, box((12, 12, 0.02), textures.for_surface(rng), (0, 0, floor_m - 0.01)))]
    meshes.append(_tiled(rng, box((*rng.uniform(5, 9, 2), 8), textures.for_surface(rng))))
    for _ in range(rng.choice([0, 6, 14, 24])):
        size_m = np.array([log_uniform(rng, 0.03, 0.8) for _ in "xyz"])
        at_m = _outside(rng, half_m, log_uniform(rng, 0.15, 1.5) + size_m[:2].max() / 2)
        T = pose((*at_m, floor_m + size_m[2] / 2), (0, 0, rng.choice([0, rng.uniform(0, 7)])))
        if floor_m < -0.3 and rng.random() < 0.5:
            T[2, 3] = floor_m + 0.05
            meshes += random_shape(rng).scaled(rng.uniform(1, 2.5)).moved(T).meshes
        else:
            size_m[size_m.argmax()] = max(size_m.max(), 0.45)  # larger than anything to be picked
            meshes.append(box(size_m, textures.for_surface(rng)).moved(T))
    return Body("room", meshes, [])


def _links(
    rng: Generator, at_m: np.ndarray, steps_m: list[np.ndarray], r: float, paint: list[np.ndarray]
) -> list[Mesh]:
    meshes = []
    for link, step_m in enumerate(steps_m):
        across_m = 1.2 * r * unit(np.cross(step_m, rng.normal(size=3)))
        meshes.append(rod(at_m, at_m + step_m, r, paint[0]))
        at_m = at_m + step_m
        meshes.append(rod(at_m - across_m, at_m + across_m, 1.15 * r, paint[link % 2]))
    return meshes


def robot(rng: Generator, half_m: np.ndarray, top_m: float) -> Body:
    """An arm that stands beside the work area and leaves the view."""
    paint = [textures.plain(rng, np.full(3, rng.uniform(30, 230))), textures.plain(rng)]
    r = rng.uniform(0.03, 0.07)
    at_m = np.append(_outside(rng, half_m, r + rng.uniform(0.06, 0.25)), top_m)
    outwards = at_m / np.linalg.norm(at_m)
    meshes = [rod(at_m, at_m + (0, 0, 0.01), 1.5 * r, paint[1])]
    steps_m = [rng.normal(0, 0.07 * k, 3) + 0.1 * k * outwards + (0, 0, rng.uniform(0.08, 0.25)) for k in range(4)]
    return Body("robot", meshes + _links(rng, at_m, steps_m, r, paint), [])


def reaching_arm(rng: Generator, half_m: np.ndarray, top_m: float) -> Body:
    """A wrist and tool that wait above the edge of the work area, and so loom large from the camera."""
    paint = [textures.plain(rng, np.full(3, rng.uniform(30, 235))), textures.plain(rng)]
    r = rng.uniform(0.03, 0.06)
    at_m = np.append(_outside(rng, half_m, rng.uniform(-0.08, 0.05)), top_m + rng.uniform(0.2, 0.4))
    outwards, meshes = np.append(at_m[:2], 0) / np.linalg.norm(at_m[:2]), []
    for side in [(), (0,), (-1, 1)][rng.integers(3)]:  # nothing, a suction tube, or fingers
        root_m = at_m + side * 0.7 * r * np.cross(outwards, (0, 0, 1))
        meshes.append(rod(root_m, root_m - 0.08 * outwards - (0, 0, 0.08), 0.01, paint[1]))
    steps_m = [(0.06 + 0.1 * k) * (outwards + rng.normal(0, 0.35, 3)) for k in range(4)]
    return Body("robot", meshes + _links(rng, at_m, steps_m, r, paint), [])


def machinery(rng: Generator, half_m: np.ndarray, top_m: float) -> Body:
    """A drilled plate along one side of the work area, with rails, flanges and bolts."""
    metal = textures.plain(rng, np.full(3, rng.uniform(60, 220)))
    dark, turns = textures.plain(rng, np.full(3, rng.uniform(15, 90))), int(rng.integers(4))
    edge_m, z_m = half_m[turns % 2] + rng.uniform(-0.03, 0.08), top_m + rng.uniform(0.002, 0.04)
    meshes = [box((0.5, 1.2, z_m - top_m), metal, (edge_m + 0.25, 0, (z_m + top_m) / 2))]
    pitch_m = rng.uniform(0.025, 0.06)
    for x, y in np.ndindex(3, 12):
        meshes.append(box((0.007, 0.007, 0.0005), dark, (edge_m + (x + 0.5) * pitch_m, (y - 6) * pitch_m, z_m)))
    for _ in range(rng.integers(3)):
        x_m, r = edge_m + rng.uniform(0.02, 0.3), rng.uniform(0.01, 0.022)
        meshes.append(box((2 * r, 1.2, 2 * r), metal, (x_m, rng.normal(0, 0.2), z_m + r)))
        meshes.append(box((0.5 * r, 1.2, 0.001), dark, (x_m, 0, z_m + 2 * r)))
    for _ in range(rng.integers(1, 4)):
        r, paint = rng.uniform(0.04, 0.1), metal if rng.random() < 0.6 else textures.plain(rng)
        at_m = np.array([edge_m + 1.4 * r + rng.uniform(0, 0.15), rng.normal(0, 0.2), z_m])
        rings = [(1.4 * r, 0), (1.4 * r, 0.015), (r, 0.015), (r, rng.uniform(0.25, 0.6))]  # too tall for a pot
        meshes.append(loft([(a, a, z) for a, z in rings], paint, rng.choice([1, 0.2])).moved(pose(at_m)))
        for turn in np.linspace(0, 2 * np.pi, rng.integers(4, 9), endpoint=False):
            bolt_m = at_m + (1.2 * r * np.cos(turn), 1.2 * r * np.sin(turn), 0.02)
            meshes.append(box((0.012, 0.012, 0.012), dark, bolt_m))
    return Body("machinery", meshes, []).moved(pose(rotvec_rad=(0, 0, turns * np.pi / 2)))


def cable(rng: Generator, half_m: np.ndarray, top_m: float) -> Body:
    """Runs past the work area and out of view."""
    start_m, texture = _outside(rng, half_m, rng.uniform(0.08, 0.2)), textures.plain(rng)
    along = np.array([-start_m[1], start_m[0]]) / np.linalg.norm(start_m)
    t = np.linspace(-1, 1, 15)[:, None]
    path_m = start_m * (1.1 + 0.12 * np.sin(rng.uniform(4, 12) * t)) + 0.7 * t * along
    r = rng.uniform(0.002, 0.007)
    links = [rod((*a, top_m + r), (*b, top_m + r), r, texture) for a, b in pairwise(path_m)]
    return Body("cable", links, [])
