"""Write seeded, labelled frames to a folder, on several cores, carrying on where an earlier run stopped."""

from __future__ import annotations

import json
import shutil
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from pickorder.errors import InputError, WriteError
from pickorder.files import reading, write_atomically
from pickorder_lab.frames import FORMAT_VERSION

from .library import load_library
from .meshes import Body
from .render import Renderer, random_lens
from .scenes import random_scene
from .sensor import sense
from .workers import map_on


@dataclass(frozen=True)
class Recipe:
    """With a scene's number, this decides every byte of its frames."""

    seed: int = 0
    views: int = 3
    width: int = 320
    height: int = 240
    objects: Path | None = None
    empty: bool = False
    mesh_unit_m: float = 1.0
    place: str | None = None

    @property
    def library(self) -> tuple[Body, ...]:
        return load_library(self.objects, self.mesh_unit_m) if self.objects else ()


def simulate(folder: Path, scenes: int, recipe: Recipe, workers: int = 1) -> None:
    _claim(folder, recipe)  # which also reports a bad mesh, once and before anything is written
    todo = [k for k in range(scenes) if not _frame_folder(folder, recipe, k, recipe.views - 1).exists()]
    write = partial(write_scene, folder, recipe)
    try:
        for _ in tqdm(map_on(workers, write, todo), total=scenes, initial=scenes - len(todo), unit="scene"):
            pass
    except OSError as error:
        raise WriteError(f"Cannot write to {folder}: {error.strerror or error}. Run again to carry on") from error


def _claim(folder: Path, recipe: Recipe) -> None:
    """Several seeds may share a folder, but one seed's frames never come from two recipes."""
    names = [body.name for body in recipe.library]
    wanted = {"version": FORMAT_VERSION, **asdict(recipe), "objects": names}
    path = folder / f"seed{recipe.seed}.json"
    if not path.exists():
        write_atomically(path, json.dumps(wanted))
    with reading(path):
        stored = asdict(Recipe()) | dict(json.loads(path.read_bytes()))
    if changed := [key for key in wanted if stored.get(key) != wanted[key]]:
        raise InputError(
            f"{folder} holds seed {recipe.seed} with other {', '.join(changed)}: use another seed or folder"
        )


def _frame_folder(folder: Path, recipe: Recipe, index: int, view: int) -> Path:
    return folder / f"s{recipe.seed}x{index:06d}_{view}"


def write_scene(folder: Path, recipe: Recipe, index: int) -> None:
    rng = np.random.default_rng([recipe.seed, index])
    scene = random_scene(rng, recipe.library, recipe.empty, recipe.place)
    renderer = Renderer(scene.fixtures, scene.objects, scene.T_world_objects)
    for k in range(recipe.views):
        for _ in range(5):  # a camera may land behind a wall or inside the robot
            view = renderer.view(rng, random_lens(rng, scene, recipe.width, recipe.height))
            if (view.labels.any() or not scene.objects) and np.median(view.depth_m) > 0.2:
                break
        rgb, depth_mm = sense(rng, view)
        lens, final = view.lens, _frame_folder(folder, recipe, index, k)
        if final.exists():
            continue
        draft = final.with_name(f".{final.name}")  # renamed when whole, so that readers never meet half a frame
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        Image.fromarray(rgb).save(draft / "rgb.jpg", quality=92)
        Image.fromarray(depth_mm).save(draft / "depth.png", compress_level=1)
        Image.fromarray(view.labels.astype(np.uint8)).save(draft / "visible.png", compress_level=1)
        amodal = renderer.amodal_masks(view)
        np.savez_compressed(draft / "amodal.npz", masks=amodal)
        camera = dict(zip(("fx", "fy", "cx", "cy"), (lens.focal_px, lens.focal_px, *lens.centre_px), strict=True))
        (draft / "camera.json").write_text(json.dumps({**camera, "depth_unit_m": 0.001}))
        truth = {
            "version": FORMAT_VERSION,
            "place": scene.place,
            "objects": [body.name for body in scene.objects],
            "rests_on": (np.argwhere(scene.rests_on) + 1).tolist(),
            "T_world_camera": lens.T_world_camera.tolist(),
        }
        (draft / "scene.json").write_text(json.dumps(truth))
        draft.rename(final)
