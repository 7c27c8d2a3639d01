"""The two simulated totes that the speed benchmark times on."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

import numpy as np

from pickorder import Box
from pickorder_lab.cell.camera import as_frame, labelled, overhead_lens
from pickorder_lab.cell.piles import FOR_CUP, Pile, Sizes, random_pile, sized_object
from pickorder_lab.sim import containers, textures
from pickorder_lab.sim.meshes import Body, box, pose
from pickorder_lab.sim.render import Lens

from .scene import Scene

_CELL_M = 0.07
_CHUNKY = Sizes((0.05, 0.035, 0.025), (0.06, 0.06, 0.06))


@cache
def heap() -> Scene:
    """An ordinary pile, at rest."""
    rng = np.random.default_rng(0)
    pile = random_pile(rng, FOR_CUP)
    return _seen(rng, pile, overhead_lens(pile.size_m))


@cache
def crowd() -> Scene:
    """Enough objects for a model to find 100. They lie on a grid, since a heap would hide most of them."""
    rng, grid = np.random.default_rng(0), np.array([12, 9])
    size_m = np.append(grid * _CELL_M + 0.02, 0.08)
    objects, poses = [], []
    for cell in np.ndindex(*grid):
        objects.append(sized_object(rng, _CHUNKY))
        place_m = *((cell - (grid - 1) / 2) * _CELL_M), rng.uniform(0.03, 0.05)
        poses.append(pose(place_m, (0, 0, rng.uniform(0, np.pi))) @ pose(rotvec_rad=(0, rng.uniform(1, 2), 0)))
    table = Body("table", [box((2.4, 2.4, 0.02), textures.for_surface(rng), (0, 0, -0.014))], [])
    pile = Pile(size_m, [containers.tote(rng, size_m, taper=0), table], objects, np.array(poses))
    lens = overhead_lens(size_m)
    return _seen(rng, pile, replace(lens, focal_px=1.35 * lens.focal_px))  # the tote fills the frame


def _seen(rng: np.random.Generator, pile: Pile, lens: Lens) -> Scene:
    truth = labelled(rng, pile, lens)
    inside = Box(pose((0, 0, pile.size_m[2] / 2)), pile.size_m)
    return Scene(as_frame(truth.rgb, truth.depth, lens, np.eye(4)), truth.labels.astype(np.uint16), inside)
