"""What objects are kept in. Each is centred on the origin, with its floor at z = 0."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from . import textures
from .meshes import Body, box, loft, pose, rod, solid
from .shapes import log_uniform
from .surroundings import sheets


def tote(rng: Generator, size_m: np.ndarray, taper: float) -> Body:
    """An open box whose floor measures size_m[:2]; the walls lean out by `taper` metres per metre of height."""
    x, y, h = size_m[0] / 2, size_m[1] / 2, size_m[2]
    wall_m, flare_m = log_uniform(rng, 0.003, 0.02), taper * h
    lip_m = wall_m + rng.choice([0, rng.uniform(0.005, 0.025)])
    texture = textures.plain(rng) if rng.random() < 0.75 else textures.for_surface(rng)
    if cardboard := rng.random() < 0.2:
        wall_m = lip_m = 0.004
        texture = textures.plain(rng, np.array([200, 160, 115]) * rng.uniform(0.5, 1.1))
    step_m, fillet_m = rng.choice([0, 0, rng.uniform(0.003, 0.012)]), rng.choice([0.0005, rng.uniform(0.003, 0.015)])
    ledge = rng.uniform(0.5, 0.8)
    outside = [(wall_m, -0.004), (flare_m + step_m + wall_m, h - 0.012)]
    rim = [(flare_m + step_m + lip_m, h - 0.012), (flare_m + step_m + lip_m, h), (flare_m + step_m, h)]
    inside = [(flare_m * ledge + step_m, h * ledge), (flare_m * ledge, h * ledge), (0, fillet_m), (-fillet_m, 0)]
    roundness = rng.choice([0.005, rng.uniform(0.05, 0.25)])
    meshes = [loft([(x + d, y + d, z) for d, z in outside + rim + inside], texture, roundness, 4)]
    if rng.random() < 0.35 and not cardboard:
        rib_m, count = rng.uniform(0.003, 0.008), rng.integers(2, 8)
        for t in np.linspace(-0.8, 0.8, count):
            for a, b in ((t, 1), (t, -1), (1, t), (-1, t)):
                top_m = (a * (x + flare_m), b * (y + flare_m), h - 0.01)
                meshes.append(rod((a * x, b * y, 0), top_m, rib_m, texture))
    if rng.random() < 0.25:  # mouldings in the floor
        for t in np.linspace(-0.7, 0.7, rng.integers(1, 6)):
            meshes.append(box((0.012, 1.5 * y, 0.004), texture, (t * x, 0, 0)))
    if rng.random() < 0.15:
        meshes += sheets(rng, 0.5 * min(x, y), 1, 0.07, 0.0005)
    levels = [(0.0, -0.004), (0.02, -0.004), (flare_m, h), (flare_m + 0.02, h)]
    corners = [(1, 1), (-1, 1), (-1, -1), (1, -1)]
    walls = [
        np.array([(a * (x + d), b * (y + d), z) for a, b in (corners[k - 1], corners[k]) for d, z in levels])
        for k in range(4)
    ]
    return Body("tote", meshes, walls)


def moulded(rng: Generator, body: Body, size_m: np.ndarray) -> Body:
    """The container with a grid of low ribs on its floor, which are easily taken for thin objects."""
    pitch_m, width_m, proud_m = log_uniform(rng, 0.02, 0.09), rng.uniform(0.003, 0.015), rng.uniform(0.001, 0.005)
    span_m, ribs = size_m[:2] * rng.choice([1, rng.uniform(0.6, 0.9)]), []
    for axis in [(0,), (1,), (0, 1)][rng.integers(3)]:
        for at_m in np.linspace(-0.5, 0.5, int(span_m[axis] / pitch_m) + 2) * span_m[axis]:
            across = np.arange(2) == axis
            rib_m = (*np.where(across, width_m, span_m), 2 * proud_m)
            ribs.append(box(rib_m, body.meshes[0].texture, (*(across * at_m), 0)))
    return replace(body, meshes=[*body.meshes, *ribs])


def _sides(size_m: np.ndarray, wall_m: float) -> Iterator[tuple[float, np.ndarray]]:
    """Each wall's inner width, and the pose of the middle of its foot, with +y outwards."""
    for quarter in range(4):
        width_m, across_m = np.roll(size_m[:2], quarter)
        yield width_m, pose(rotvec_rad=(0, 0, quarter * np.pi / 2)) @ pose((0, (across_m + wall_m) / 2, 0))


def crate(rng: Generator, size_m: np.ndarray) -> Body:
    """Slats or wire, through which the table shows, or solid walls with hand holes."""
    x, y, h = size_m
    texture, pitch_m, wall_m = textures.plain(rng), log_uniform(rng, 0.015, 0.07), rng.uniform(0.003, 0.012)
    slat_m, rim_m, slatted = pitch_m * rng.uniform(0.15, 0.7), rng.uniform(0.006, 0.02), rng.random() < 0.7
    meshes, walls, rails = [box((x, y, 0.004), texture, (0, 0, -0.002))], [], rng.integers(1, 5)
    for width_m, T in _sides(size_m, wall_m):
        bars = [((width_m + 2 * wall_m, wall_m + rim_m, rim_m), (0.0, rim_m / 2, h - rim_m / 2))]
        if slatted:
            posts_m = np.linspace(-0.5, 0.5, int(width_m / pitch_m) + 2) * (width_m - slat_m)
            bars += [((slat_m, wall_m, h), (at_m, 0, h / 2)) for at_m in posts_m]
            bars += [((width_m, wall_m, slat_m), (0, 0, h * k / rails + slat_m / 2)) for k in range(rails)]
        else:
            bars += [((width_m / 2 - 0.045, wall_m, h), (side * (width_m / 4 + 0.0225), 0, h / 2)) for side in (-1, 1)]
            low_m = max(h - rim_m - 0.03, 0.01)
            bars.append(((0.09, wall_m, low_m), (0, 0, low_m / 2)))
        meshes += [box(bar_m, texture, centre_m).moved(T) for bar_m, centre_m in bars]
        walls.append(box((width_m + 2 * wall_m, wall_m, h), texture, (0, 0, h / 2)).moved(T))
    return replace(solid("crate", *walls), meshes=meshes)


def open_carton(rng: Generator, size_m: np.ndarray) -> Body:
    """Cardboard, often printed, with any of its flaps folded outwards."""
    x, y, h = size_m
    texture = textures.plain(rng, np.array([200, 165, 125]) * rng.uniform(0.5, 1.15) + rng.normal(0, 6, 3))
    if rng.random() < 0.6:
        ink = textures.packaging(rng).min(2, keepdims=True)
        texture = np.where(ink < np.quantile(ink, 0.1), texture // 3, texture)
    walls, flaps, flap_share = [], [], rng.choice([0, 0.8])
    for width_m, T in _sides(size_m, 0.004):
        walls.append(box((width_m + 0.008, 0.004, h), texture, (0, 0, h / 2)).moved(T))
        if rng.random() < flap_share:
            hinge = pose((0, 0, h), (-rng.uniform(0.3, 2.6), 0, 0))
            flaps.append(box((width_m, 0.003, 0.4 * y), texture, (0, 0, 0.2 * y)).moved(T @ hinge))
    floor = box((x, y, 0.004), texture, (0, 0, -0.002))
    return replace(solid("carton", *walls), meshes=[*walls, *flaps, floor])


def shelf(rng: Generator, size_m: np.ndarray) -> Body:
    """A compartment that is open towards -y, with more of the cabinet above and below it."""
    x, y, h = size_m
    t, texture = rng.uniform(0.01, 0.025), textures.for_surface(rng)
    sides = [box((t, y, 4 * h), texture, (side * (x + t) / 2, 0, 0)) for side in (-1, 1)]
    boards = [box((x, y, t), texture, (0, 0, level * h - t / 2)) for level in (-1, 0, 1)]
    walls = solid("shelf", *sides, box((x + 2 * t, t, 4 * h), texture, (0, (y + t) / 2, 0)))
    return replace(walls, meshes=[*walls.meshes, *boards])
