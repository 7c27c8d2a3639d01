"""Procedural objects that are easily taken for the surroundings, or whose hollows and bumps look like a pile."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from numpy.random import Generator

from . import textures
from .meshes import Body, box, hull, hull_around, loft, pose, rod, skin, solid
from .shapes import log_uniform


def pot(rng: Generator) -> Body:
    """A pan, lunch box or tub: open, lidded or upside down, sometimes with ears."""
    x = rng.uniform(0.04, 0.11)
    y, roundness = (x, 1.0) if rng.random() < 0.55 else (x * rng.uniform(0.55, 1), rng.uniform(0.15, 0.6))
    h, inset, lip = x * rng.uniform(0.4, 1.5), y * rng.uniform(0, 0.25), rng.uniform(0, 0.008)
    texture, state = textures.for_object(rng, printed=0.15), rng.choice(["open", "lidded", "upturned"])
    rings = [(-inset - 0.006, 0), (-inset, 0.006), (0, h - 0.005), (lip, h - 0.005), (lip, h)]
    rings += [(-0.003, h), (-inset - 0.003, 0.004)] * bool(state != "lidded")
    meshes = [loft([(x + d, y + d, z) for d, z in rings], texture, roundness)]
    if state == "lidded":
        lid = [(lip + 0.002, h - 0.008), (lip + 0.002, h + 0.004), (-0.006, h + 0.004), (-0.01, h)]
        meshes.append(loft([(x + d, y + d, z) for d, z in lid], textures.for_object(rng, printed=0.2), roundness))
    if rng.random() < 0.4:
        meshes += [box((0.03, 0.6 * y, 0.006), texture, (side * (x + 0.012), 0, h - 0.006)) for side in (-1, 1)]
    body = Body("pot", meshes, [hull_around(meshes)])
    return body.moved(pose(rotvec_rad=(np.pi * (state == "upturned"), 0, 0)))


def basket(rng: Generator) -> Body:
    """Slatted walls, through which the table shows."""
    x, y, h = rng.uniform(0.06, 0.13), rng.uniform(0.05, 0.09), rng.uniform(0.04, 0.11)
    texture, pitch_m = textures.for_object(rng, printed=0), rng.uniform(0.012, 0.03)
    meshes, slat_m = [box((2 * x, 2 * y, 0.003), texture)], pitch_m * rng.uniform(0.4, 0.8)
    for quarter in range(4):
        half_m, out_m = (y, x) if quarter % 2 else (x, y)
        wall = [box((2 * half_m, 0.004, slat_m), texture, (0, out_m, z)) for z in np.arange(h, 0, -pitch_m)]
        wall += [box((slat_m, 0.003, h), texture, (at, out_m, h / 2)) for at in np.arange(-half_m, half_m, pitch_m)]
        meshes += [mesh.moved(pose(rotvec_rad=(0, 0, quarter * np.pi / 2))) for mesh in wall]
    return Body("basket", meshes, [hull_around(meshes)])


def studded(rng: Generator) -> Body:
    """A toy brick, an egg box or a pack of cans: one thing with a row of like bumps."""
    across, pitch_m = (rng.integers(2, 6), rng.integers(1, 3)), log_uniform(rng, 0.016, 0.05)
    texture, z = textures.for_object(rng, printed=0.15), pitch_m * rng.uniform(0.4, 1.2)
    r, proud_m = pitch_m * rng.uniform(0.25, 0.45), pitch_m * rng.uniform(0.2, 0.8)
    stud = loft([(r, r, 0), (r, r, 0.7 * proud_m), (*[r * rng.uniform(0.4, 1)] * 2, proud_m)], texture, arc=3)
    meshes = [box((*np.multiply(across, pitch_m), z), texture)]
    meshes += [stud.moved(pose((*(cell - np.subtract(across, 1) / 2) * pitch_m, z / 2))) for cell in np.ndindex(across)]
    return Body("studded", meshes, [hull_around(meshes)])


def drink(rng: Generator) -> Body:
    """A gabled carton with its cap."""
    x, h = rng.uniform(0.028, 0.048), rng.uniform(0.1, 0.21)
    y, texture = x * rng.uniform(0.65, 1), textures.packaging(rng)
    carton = loft([(x, y, 0), (x, y, h), (x, 0.002, h + 0.7 * y), (x, 0.002, h + y)], texture, 0, 1)
    cap = rod((0, y / 2, h + 0.3 * y), (0, 0.7 * y, h + 0.6 * y), 0.013, textures.plain(rng))
    return Body("drink", [carton, cap], [hull(carton.vertices_m)])


def shoe(rng: Generator) -> Body:
    length_m = rng.uniform(0.14, 0.28)
    along, turns = np.linspace(0, 1, 12)[:, None], np.linspace(0, 2 * np.pi, 16, endpoint=False)
    half_m = length_m * rng.uniform(0.15, 0.2) * np.sqrt(1 - (2 * along - 1) ** 4 + 1e-4) * (0.85 + 0.2 * along)
    top_m = half_m * rng.uniform(1.5, 2.6) * (1 - 0.6 * along**2)
    mouth = ((along > 0.05) & (along < rng.uniform(0.4, 0.65))) & (np.sin(turns) > 0.9)
    z = top_m * np.where(mouth, 0.15, np.sin(turns).clip(0) ** 0.5)
    rings_m = np.dstack(np.broadcast_arrays(along * length_m, half_m * np.cos(turns), z))
    sole = skin(rings_m * (1, 1.08, 0) + (0, 0, 0.012) * np.sign(np.sin(turns + 0.1))[:, None], textures.plain(rng))
    meshes = [skin(rings_m, textures.for_object(rng, printed=0.4)), sole]
    return Body("shoe", meshes, [hull_around(meshes)])


def bent(rng: Generator) -> Body:
    """A banana, hook, hose or elbow."""
    r, links = log_uniform(rng, 0.004, 0.018), int(rng.integers(3, 8))
    headings = np.cumsum(rng.normal(rng.uniform(0.1, 0.7), rng.choice([0.02, 0.4]), links + 1))
    steps = np.column_stack([np.cos(headings), np.sin(headings), rng.normal(0, 0.1, links + 1)])
    path_m, texture = steps.cumsum(0) * rng.uniform(0.1, 0.28) / links, textures.for_object(rng, printed=0.1)
    return solid("bent", *(rod(a, b, r, texture) for a, b in pairwise(path_m)))


KINDS = (pot, pot, pot, pot, basket, studded, studded, drink, drink, shoe, bent, bent)


def random_household(rng: Generator) -> Body:
    return KINDS[rng.integers(len(KINDS))](rng).centred()
