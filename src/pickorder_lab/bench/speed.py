"""`pickorder-lab bench speed`: every interface on small and large inputs, as Markdown tables or JSON."""

from __future__ import annotations

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import click

import pickorder
from pickorder.model import default_threads
from pickorder.model_folder import find_model
from pickorder_lab.markdown import markdown

from .memory import FRAMES, measure_memory
from .parts import MASK_RCNN, PARTS, USUAL, Setting
from .scene import SMALL, Scene
from .timing import Row, measure
from .totes import crowd, heap

DEMO_FRAME = Path(pickorder.__file__).with_name("demo_frame")
MOST_FRAMES = 20  # each is held at every size
COLUMNS = {
    "calls": ("Calls", "d"),
    "count": ("Found", "d"),
    "median_ms": ("Median ms", ".1f"),
    "p99_ms": ("p99 ms", ".1f"),
    "p99_over_median": ("p99 / median", ".2f"),
    "over_640x480": ("Median / 640x480's", ".2f"),
    "most_mb": ("Most resident MB", ".0f"),
}
_NAMES = [*PARTS, "memory"]
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command(context_settings={"show_default": True})
@click.option("--part", "parts", multiple=True, default=_NAMES, type=click.Choice(_NAMES), help="Repeatable.")
@click.option("--frames", type=_FOLDER, help=f"Rank up to {MOST_FRAMES} of these frame folders, not the demo frame.")
@click.option("--data", "data_sets", multiple=True, type=_FOLDER, help="Time this data set's reader too. Repeatable.")
@click.option("--model", default="compact", help="A model's name or folder.")
@click.option("--scale", default=1.0, type=click.FloatRange(0, 100, min_open=True), help="Multiplies all call counts.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")
def command(
    parts: tuple[str, ...], frames: Path | None, data_sets: tuple[Path, ...], model: str, scale: float, as_json: bool
) -> None:
    """Time every interface on small and large inputs, and watch memory. It takes a few minutes."""
    find_model(model)
    scenes, results = _scenes(frames), {}
    with TemporaryDirectory() as scratch:
        setting = Setting(scenes, model, data_sets, Path(scratch))
        for part in parts:
            if part == "memory":
                usual = [scene.resized(SMALL) for scene in scenes]
                rows = measure_memory([*usual, heap(), crowd()], model, round(FRAMES * scale))
            else:
                rows = measure(PARTS[part](setting), scale)
            results[part] = with_ratios(rows) if MASK_RCNN in rows else rows
            if not as_json:
                click.echo(_table(part, results[part]) + "\n")
    threads = default_threads()
    click.echo(json.dumps({"version": 1, "threads": threads, "parts": results}) if as_json else f"Threads: {threads}")


def _scenes(folder: Path | None) -> list[Scene]:
    paths = sorted({path.parent for path in folder.glob("*/depth.*")}) if folder else [DEMO_FRAME]
    if not paths:
        raise pickorder.InputError(f"no frame folders in {folder}")
    return [Scene(pickorder.read_frame(path)) for path in paths[:: -(-len(paths) // MOST_FRAMES)]]


def with_ratios(rows: dict[str, Row]) -> dict[str, Row]:
    for row in rows.values():
        if "p99_ms" in row:
            row["p99_over_median"] = row["p99_ms"] / row["median_ms"]
        row["over_640x480"] = row["median_ms"] / rows[USUAL]["median_ms"]
    return rows


def _table(part: str, rows: dict[str, Row]) -> str:
    keys = [key for key in COLUMNS if any(key in row for row in rows.values())]
    lines = [[part.capitalize(), *(COLUMNS[key][0] for key in keys)]]
    for name, row in rows.items():
        lines.append([name, *(format(row[key], COLUMNS[key][1]) if key in row else "" for key in keys)])
    return markdown(lines)
