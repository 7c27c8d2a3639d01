"""`pickorder-lab simulate`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import click

from .generate import Recipe, simulate
from .scenes import PLACES

_SIDE = click.IntRange(32, 4096)


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--scenes", default=1000, show_default=True, type=click.IntRange(1, 999_999))
@click.option("--views", default=Recipe.views, show_default=True, type=click.IntRange(1), help="Frames per scene.")
@click.option("--objects", type=click.Path(exists=True, file_okay=False, path_type=Path), help="A folder of meshes.")
@click.option("--mesh-unit-m", default=1.0, type=click.FloatRange(1e-6, 1), help="0.001 for meshes in millimetres.")
@click.option("--seed", default=Recipe.seed, show_default=True, type=click.IntRange(0))
@click.option("--width", default=Recipe.width, show_default=True, type=_SIDE)
@click.option("--height", default=Recipe.height, show_default=True, type=_SIDE)
@click.option("--place", type=click.Choice(list(PLACES)), help="By default, a mix.")
@click.option("--empty", is_flag=True, help="Leave every scene without objects.")
@click.option("--workers", default=os.cpu_count(), type=click.IntRange(1), help="By default, one a core.")
def command(folder: Path, scenes: int, workers: int, **recipe: Any) -> None:
    """Drop random objects into totes and onto tables and shelves, and write labelled frames to FOLDER.

    Run it again to carry on after an interruption, or with more scenes or another seed to add to the folder.
    """
    simulate(folder, scenes, Recipe(**recipe), workers)
