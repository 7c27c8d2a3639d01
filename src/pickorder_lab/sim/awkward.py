"""Procedural objects that are easily taken for several: thin, pronged, limbed or in compartments."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from numpy.random import Generator

from . import textures
from .meshes import Body, box, hull, hull_around, loft, pose, rod, solid
from .shapes import log_uniform


def utensil(rng: Generator) -> Body:
    """A knife, spoon, spatula or toothbrush."""
    length_m, r = log_uniform(rng, 0.12, 0.26), rng.uniform(0.004, 0.01)
    grip = textures.for_object(rng, printed=0.25)
    neck_m, blade_m = length_m * rng.uniform(0.45, 0.8), r * rng.uniform(1, 4)
    blade = loft(
        [((length_m - neck_m) / 2, blade_m, z) for z in (-0.002, rng.uniform(0.001, 0.008))],
        grip if rng.random() < 0.5 else textures.plain(rng),
        rng.uniform(0.3, 1),
        3,
    )
    handle = rod((0, 0, 0), (neck_m + r, 0, 0), r, grip, rng.uniform(0.5, 1))
    return solid("utensil", handle, blade.moved(pose(((length_m + neck_m) / 2, 0, 0))))


def scissors(rng: Generator) -> Body:
    """Scissors or a ring spanner: so flat that depth hardly shows them, with the floor seen through the loops."""
    length_m, r = log_uniform(rng, 0.1, 0.22), rng.uniform(0.0025, 0.005)
    grip, metal, ring_m = textures.plain(rng), textures.plain(rng), length_m * rng.uniform(0.07, 0.11)
    angles_rad, oval = np.linspace(0, 2 * np.pi, 9), rng.uniform(1, 1.6)
    ring = ring_m * np.column_stack([oval * np.cos(angles_rad), np.sin(angles_rad), 0 * angles_rad])
    meshes = []
    for y_m in [[0.0], [-ring_m - r, ring_m + r], [-ring_m - r, ring_m + r]][rng.integers(3)]:
        pivot_m = (0.4 * length_m, 0, 0)
        meshes += [rod(a, b, r, grip) for a, b in pairwise(ring + (0, y_m, 0))]
        meshes.append(rod((oval * ring_m, y_m, 0), pivot_m, 1.2 * r, grip))
        meshes.append(rod(pivot_m, (length_m, -y_m * rng.uniform(0, 0.6), 0), 1.4 * r, metal, 0.3))
    return Body("scissors", meshes, [hull_around(meshes)])


def pronged(rng: Generator) -> Body:
    """A comb, a rake or a plate rack: teeth on one spine or two."""
    length_m, r, texture = rng.uniform(0.1, 0.26), rng.uniform(0.003, 0.007), textures.for_object(rng, printed=0)
    tooth_m, sides_m = rng.uniform(0.025, 0.09), [0, rng.uniform(0.04, 0.1)][: rng.integers(1, 3)]
    meshes = [rod((0, y, 0), (length_m, y, 0), r * rng.uniform(1.2, 2), texture) for y in sides_m]
    meshes += [rod((x, a, 0), (x, b, 0), r, texture) for a, b in pairwise(sides_m) for x in (0, length_m)]
    places_m = np.linspace(0, length_m, max(int(length_m / r / rng.uniform(3.5, 7)), 3))
    meshes += [rod((x, y, 0), (x, y, tooth_m), r, texture) for x in places_m for y in sides_m]
    return Body("pronged", meshes, [hull_around(meshes)])


def figure(rng: Generator) -> Body:
    """A toy animal or aeroplane: a trunk with tapering, bent limbs."""
    length_m, texture = log_uniform(rng, 0.04, 0.12), textures.for_object(rng, printed=0.3)
    r = length_m * rng.uniform(0.12, 0.3)
    trunk = rod((0, 0, 0), (length_m, 0, 0), r, texture, rng.uniform(0.6, 1))
    meshes, hulls = [trunk], [hull(trunk.vertices_m)]
    for _ in range(rng.integers(3, 7)):
        paint, flatten = texture if rng.random() < 0.75 else textures.plain(rng), rng.choice([1, 0.3])
        hip_m, step_m = np.array([rng.uniform(0, length_m), 0, 0]), rng.normal(0, 0.3 * length_m, 3)
        knee_m = hip_m + step_m
        limb = [rod(hip_m, knee_m, r * rng.uniform(0.3, 0.6), paint, flatten)]
        limb.append(rod(knee_m, knee_m + step_m * rng.uniform(0, 1, 3), r * rng.uniform(0.2, 0.4), paint, flatten))
        meshes += limb
        hulls.append(hull_around(limb))
    return Body("figure", meshes, hulls[:4])


def kit(rng: Generator) -> Body:
    """A tray or board with things of other colours fixed to it."""
    x, z = log_uniform(rng, 0.08, 0.26), rng.uniform(0.008, 0.03)
    y, across = x * rng.uniform(0.4, 0.9), rng.integers(1, 5, 2)
    meshes = [box((x, y, z), textures.for_object(rng, printed=0.4))]
    paints, proud_m = [textures.for_object(rng) for _ in range(rng.integers(1, 4))], rng.uniform(0.001, 0.008)
    for cell in np.ndindex(*across):
        at_m = (np.add(cell, 0.5) / across - 0.5) * (x, y) * 0.9
        meshes.append(
            box((*(0.75 * np.divide((x, y), across)), proud_m), paints[sum(cell) % len(paints)], (*at_m, z / 2))
        )
    return Body("kit", meshes, [hull_around(meshes)])


def random_awkward(rng: Generator) -> Body:
    return (utensil, utensil, scissors, pronged, figure, figure, figure, kit)[rng.integers(8)](rng).centred()
