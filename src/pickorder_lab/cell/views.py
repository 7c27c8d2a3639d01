"""Pictures of a running cell: the noisy frames that perception gets, and an animation for people."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image

from pickorder.files import write_atomically
from pickorder.frame import RGBD
from pickorder.solids import solids
from pickorder_lab.sim import textures
from pickorder_lab.sim.meshes import Body, box, loft, pose
from pickorder_lab.sim.render import Lens, Renderer

from .camera import as_frame, measure, overhead_lens
from .world import CHUTE_HALF_M, Setup, Snapshot

_MOST_FRAMES, _FRAME_MS = 220, 80


class SimulatedCamera:
    """A `pickorder.Camera` over the tote. Its noise changes from frame to frame; the lights do not."""

    def __init__(self, rng: Generator, setup: Setup, snapshot: Callable[[], Snapshot]) -> None:
        self._rng, self._setup, self._snapshot = rng, setup, snapshot
        self._lens, self._lights = overhead_lens(setup.pile.size_m), rng.integers(2**32)

    def capture(self) -> RGBD:
        view = _renderer(self._setup, self._snapshot()).view(np.random.default_rng(self._lights), self._lens)
        return as_frame(*measure(self._rng, view), self._lens, self._setup.T_base_world)


def write_animation(path: Path, setup: Setup, film: Sequence[Snapshot]) -> None:
    """A GIF from the side, sped up to last about 18 seconds at most."""
    across = np.arctan2(setup.chute_m[1], setup.chute_m[0]) + 0.15
    aim = pose((*(0.34 * setup.chute_m), 0.17), (0, 0, across))
    distance_m = 3.1 * np.linalg.norm(setup.chute_m)
    lens = Lens(aim @ pose(rotvec_rad=(np.radians(232), 0, 0)) @ pose((0, 0, -distance_m)), 480, 360, 270)
    tote, _ = setup.pile.fixtures
    backdrop = Body("table", [box((9, 9, 0.02), _grey(235), (0, 0, -0.014))], [])  # plain, to keep the file small
    setup, images = replace(setup, pile=replace(setup.pile, fixtures=[tote, backdrop])), []
    for snapshot in [*film[: -1 : len(film) // _MOST_FRAMES + 1], film[-1]]:
        radiance = _renderer(setup, snapshot).view(np.random.default_rng(0), lens).radiance  # the same lights
        images.append((radiance.clip(0, 1) ** 0.8 * 255).astype(np.uint8))
    # One palette and no dithering leave still pixels unchanged, and a GIF does not store those again.
    palette = Image.fromarray(np.concatenate(images[:: len(images) // 8 + 1])).quantize(
        63, Image.Quantize.MAXCOVERAGE, 2
    )
    first, *rest = [Image.fromarray(image).quantize(palette=palette, dither=Image.Dither.NONE) for image in images]
    first.save(gif := io.BytesIO(), "GIF", save_all=True, append_images=rest, duration=_FRAME_MS, loop=0)
    write_atomically(path, gif.getvalue())


def _renderer(setup: Setup, snapshot: Snapshot) -> Renderer:
    hole = box((2 * CHUTE_HALF_M, 2 * CHUTE_HALF_M, 0.001), _grey(10), (*setup.chute_m, -0.003))
    parts = []
    for number, solid in enumerate(solids(setup.gripper, snapshot.jaw_width_m)):
        rings_m = [(solid.half_x_m, solid.half_y_m, -z_m) for z_m in (solid.back_m, solid.front_m)]
        mesh = loft(rings_m, _grey(130 if number else 30), roundness=float(solid.round))
        parts += [mesh.moved(snapshot.T_world_tool @ pose((x_m, 0, 0))) for x_m in solid.centres_x_m()]
    fixtures = [*setup.pile.fixtures, Body("chute and tool", [hole, *parts], [])]
    return Renderer(fixtures, setup.pile.objects, snapshot.T_world_objects)


def _grey(level: int) -> np.ndarray:
    return np.full((textures.SIDE, textures.SIDE, 3), level, np.uint8)
