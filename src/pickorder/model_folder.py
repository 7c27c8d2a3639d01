"""A model's folder: finding it, and reading and writing its files with their checksums."""

from __future__ import annotations

import json
import os
import zlib
from pathlib import Path
from typing import Any

from pickorder.errors import InputError, ModelError
from pickorder.files import write_atomically

SHIPPED = Path(__file__).parent / "weights"
FORMAT = {"format": "pickorder-model", "version": 2}


def find_model(model: str | os.PathLike[str]) -> Path:
    """The folder of a shipped model's name, or of a path to a model folder or to a file in one."""
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"model must be a name, a path or the result of load_model; got {model!r:.60}")
    names = sorted(path.name for path in SHIPPED.iterdir())
    path = SHIPPED / model if model in names else Path(model).expanduser().absolute()
    folder = path.parent if os.path.isfile(path) else path
    if not os.path.isfile(folder / "model.json"):
        raise ModelError(
            f"No model at {str(model)!r}. Give {' or '.join(map(repr, names))}, or a folder from `pickorder-lab train`"
        )
    return folder


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = dict(json.loads((folder / "model.json").read_bytes()))
        if (found := {key: manifest[key] for key in FORMAT}) != FORMAT:
            raise ModelError(
                f"{folder} holds {found}, but this pickorder reads {FORMAT}. Use the pickorder that wrote it, or train "
                "the model again"
            )
        return {"architecture": manifest["architecture"], "crc32": dict(manifest["crc32"])}
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise ModelError(f"{folder / 'model.json'} is damaged: {error!r}") from error


def read_part(folder: Path, name: str) -> bytes:
    """Checked, because a network with damaged weights still runs, and may call a full bin empty."""
    checksums = read_manifest(folder)["crc32"]
    try:
        content = (folder / name).read_bytes()
    except OSError as error:
        raise ModelError(f"{folder / name} is missing or damaged: {error.strerror}") from error
    if zlib.crc32(content) != checksums.get(name):
        raise ModelError(f"{folder / name} is missing or damaged: its checksum is not the one in model.json")
    return content


def write_model(folder: Path, architecture: str, parts: dict[str, bytes]) -> None:
    """Every file is written before any is replaced, so that a full disk leaves the earlier model usable."""
    checksums = {name: zlib.crc32(content) for name, content in parts.items()}
    manifest = json.dumps(FORMAT | {"architecture": architecture, "crc32": checksums}) + "\n"
    files = parts | {"model.json": manifest.encode()}
    drafts = {name: folder / f".{name}.new" for name in files}
    try:
        for name, content in files.items():
            write_atomically(drafts[name], content)
        for name, draft in drafts.items():
            draft.replace(folder / name)
    finally:
        for draft in filter(os.path.isfile, drafts.values()):
            draft.unlink()
