"""Many frames in one command: finding them, and going on past a bad one."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path

import click

from pickorder import report
from pickorder.errors import InputError, ModelError, PickOrderError, PluginError, WriteError
from pickorder.files import FRAME_FILES, FRAME_IMAGES

_SUFFIXES = ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".ppm", ".pgm", ".webp", ".npy", ".npz"
_EVERY_FRAMES_TROUBLE = ModelError, PluginError, WriteError


class NamedFiles:
    """A folder's images and arrays, by name without the suffix."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.paths: dict[str, list[Path]] = {}
        for path in _entries(folder):
            if path.suffix.lower() in _SUFFIXES:
                self.paths.setdefault(path.stem, []).append(path)

    def __getitem__(self, name: str) -> Path:
        found = self.paths.get(name, [])
        if len(found) != 1:
            held = " and ".join(path.name for path in found) or "none"
            raise InputError(f"{self.folder} must hold one file named {name}.*; it holds {held}")
        return found[0]


class Batch:
    """The frames in a folder of frame folders, or in a folder of colour images and one of depth."""

    def __init__(self, folder: Path, depth_folder: Path | None) -> None:
        self.folder = folder
        self.images = [] if depth_folder is None else [NamedFiles(folder), NamedFiles(depth_folder)]
        if self.images:
            self.names = sorted({name for files in self.images for name in files.paths})
        else:
            self.names = [path.name for path in _entries(folder) if _holds(path, FRAME_FILES)]
        if not self.names:
            raise InputError(
                f"{folder} holds no frame. Give a folder with rgb.png and depth.png, a folder of such folders, or a "
                "folder of colour images and one of depth"
            )

    @classmethod
    def find(cls, rgb: Path, depth: Path | None) -> Batch | None:
        """None where the arguments name one frame."""
        many = rgb.is_dir() and (not _holds(rgb, FRAME_IMAGES) if depth is None else depth.is_dir())
        return cls(rgb, depth) if many else None

    def paths(self, name: str) -> list[Path]:
        """The arguments of `read_frame` for one of `names`."""
        return [files[name] for files in self.images] or [self.folder / name]


def run_each(names: Sequence[str], answer: Callable[[str], str], as_json: bool) -> int:
    """Print each frame's answer as it comes, with a progress bar on a terminal. Returns how many frames failed."""
    failed, watched = 0, sys.stderr.isatty()
    with click.progressbar(names, show_pos=True, file=sys.stderr) if watched else nullcontext(names) as progress:
        for name in progress:
            text, problem = "", ""
            try:
                text = answer(name)
            except _EVERY_FRAMES_TROUBLE:
                raise
            except Exception as error:  # noqa: BLE001  A plugin may raise anything.
                problem = report.one_line(error if isinstance(error, PickOrderError) else repr(error))
            if watched:
                click.echo("\r\033[K", nl=False, err=True)  # wipe the bar, which the next step draws again
            if problem:
                failed += 1
                click.echo(f"Error: {name}: {problem}", err=True)
                text = report.error_as_json(name, problem) if as_json else ""
            if text:
                click.echo(text)
    return failed


def _holds(folder: Path, names: Sequence[str]) -> bool:
    try:
        return any((folder / name).exists() for name in names)
    except PermissionError:
        return True  # so that it is reported in its turn


def _entries(folder: Path) -> list[Path]:
    """Without hidden ones, such as an unfinished write or macOS's ._ files."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
