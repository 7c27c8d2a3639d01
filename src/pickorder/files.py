"""Frames, masks and pictures on disk. A write that fails leaves what was there before."""

from __future__ import annotations

import io
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from pickorder.camera_file import camera_json, parse_camera
from pickorder.checks import check_pixels
from pickorder.errors import InputError, PickOrderError, WriteError
from pickorder.frame import RGBD
from pickorder.masks import MAX_MASK_PIXELS

if TYPE_CHECKING:
    from PIL.Image import Image

PathLike: TypeAlias = str | os.PathLike[str]

_RGB_NAMES = "rgb.png", "rgb.jpg", "rgb.jpeg"
_DEPTH_NAMES = "depth.png", "depth.npy", "depth.tif", "depth.tiff"
_CAMERA_NAMES = "camera.json", "camera.yaml"
FRAME_IMAGES = *_RGB_NAMES, *_DEPTH_NAMES
FRAME_FILES = *FRAME_IMAGES, *_CAMERA_NAMES
_IMAGE_FORMATS = "PNG", "JPEG", "BMP", "PPM", "TIFF", "WEBP"  # Pillow hands some others to outside programs


def read_frame(
    path: PathLike,
    depth: PathLike | None = None,
    *,
    camera: PathLike | None = None,
    depth_unit_m: float | None = None,
    rectified: bool = False,
) -> RGBD:
    """Read a frame folder, or the colour image `path` with its `depth` file.

    Args:
        camera: A camera file; by default a folder's camera.json or camera.yaml.
        depth_unit_m: Metres per unit of depth. It overrides the camera file's.
        rectified: As for `read_camera`.
    """
    if depth is None:
        folder = Path(path)
        if not folder.is_dir():
            problem = "is not a frame folder; a colour image needs its depth file" if folder.exists() else "is missing"
            raise InputError(f"{folder} {problem}")
        path, depth = _one_of(folder, _RGB_NAMES), _one_of(folder, _DEPTH_NAMES)
        if camera is None and any((folder / name).exists() for name in _CAMERA_NAMES):
            camera = _one_of(folder, _CAMERA_NAMES)
    stated = {} if camera is None else read_camera(camera, rectified=rectified)
    if depth_unit_m is not None:
        stated["depth_unit_m"] = depth_unit_m
    return RGBD(_read_pixels(path), _read_pixels(depth), **stated)


def read_camera(path: PathLike, *, rectified: bool = False) -> dict[str, Any]:
    """What a camera file states, as keyword arguments: `RGBD(rgb, depth, **read_camera(path))`.

    Args:
        rectified: From a ROS calibration, take the intrinsics of its rectified images and not those of the raw ones.
    """
    with reading(path):
        return parse_camera(Path(path), rectified)


def read_mask_file(path: PathLike) -> np.ndarray:
    """A label image or mask (an image whose black is background, or .npy), or a stack of masks (.npy or .npz)."""
    with reading(path):
        if Path(path).suffix.lower() == ".npz":
            with np.load(path) as arrays:
                if len(arrays) != 1 and "masks" not in arrays:
                    raise InputError(f"it must hold one array, or one named 'masks'; it holds {arrays.files}")
                if (size := max(one.file_size for one in arrays.zip.infolist())) > MAX_MASK_PIXELS:
                    raise InputError(f"it unpacks to {size:,} bytes; the limit is {MAX_MASK_PIXELS:,}. Use .npy")
                return np.asarray(arrays["masks" if "masks" in arrays else arrays.files[0]])
    pixels = _read_pixels(path)
    if isinstance(pixels, np.ndarray):
        return pixels
    if pixels.format == "JPEG":
        raise InputError(f"{path}: JPEG blurs a mask's values; save it as PNG")
    if len(pixels.getbands()) == 1:
        return np.asarray(pixels)
    rgba = np.asarray(pixels.convert("RGBA"))
    return np.asarray(rgba[..., :3] @ np.array([1 << 16, 1 << 8, 1]) * (rgba[..., 3] > 0))  # one label a colour


def write_frame(path: PathLike, rgbd: RGBD, *, overwrite: bool = False) -> None:
    """Save a frame losslessly as the folder `path`, which appears whole or not at all.

    Args:
        overwrite: Replace a frame that is there already. A folder that holds other files is never replaced.
    """
    if not isinstance(rgbd, RGBD):
        raise InputError(f"write_frame takes a path, then an RGBD; got {rgbd!r:.60}")
    folder = Path(path).resolve()
    depth_name = "depth.png" if rgbd.depth.dtype == np.uint16 else "depth.npy"
    with _writing(path):
        present = set(os.listdir(folder)) if folder.exists() else set()
        if others := present - set(FRAME_FILES):
            raise WriteError(f"{path} holds other files ({min(others)}); a frame needs a folder of its own")
        if present and not overwrite:
            raise WriteError(f"{path} holds a frame already; choose another folder, or pass overwrite=True")
        new, old = _beside(folder, "new"), _beside(folder, "old")
        new.mkdir(parents=True)
        try:
            _write_synced(new / "rgb.png", encode_image(rgbd.rgb, ".png"))
            _write_synced(new / depth_name, encode_image(rgbd.depth, Path(depth_name).suffix))
            _write_synced(new / _CAMERA_NAMES[0], camera_json(rgbd).encode())
            if folder.exists():
                folder.rename(old)
            new.rename(folder)
        finally:
            if old.exists() and not folder.exists():
                old.rename(folder)
            for leftover in new, old:
                shutil.rmtree(leftover, ignore_errors=True)


def write_image(path: PathLike, image: Image | np.ndarray) -> None:
    """Save a picture, or a label image as .png, .tif or .npy, atomically. The suffix sets the format."""
    write_atomically(path, encode_image(image, Path(path).suffix))


def encode_image(image: Image | np.ndarray, suffix: str) -> bytes:
    """The bytes of an image file with that suffix."""
    import PIL.Image

    buffer, suffix = io.BytesIO(), suffix.lower()
    deep = isinstance(image, np.ndarray) and image.dtype != np.uint8
    formats = {".png": "PNG", ".tif": "TIFF", ".tiff": "TIFF"} | ({} if deep else {".jpg": "JPEG", ".jpeg": "JPEG"})
    if suffix == ".npy":
        np.save(buffer, np.asarray(image))
    elif suffix in formats:
        picture = PIL.Image.fromarray(image) if isinstance(image, np.ndarray) else image
        picture.save(buffer, formats[suffix], **({"quality": 92} if formats[suffix] == "JPEG" else {}))
    else:
        raise InputError(f"Cannot save this image as {suffix!r}; end its name in {', '.join(formats)} or .npy")
    return buffer.getvalue()


def write_atomically(path: PathLike, content: bytes | str) -> None:
    """Replace a file in one step, so that a full disk or a killed process leaves the earlier one whole."""
    data = content.encode() if isinstance(content, str) else content
    with _writing(path):
        if Path(path).exists() and not Path(path).is_file():  # a pipe or a device must not be replaced by a file
            Path(path).write_bytes(data)
            return
        target = Path(path).resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        new = _beside(target, "new")
        try:
            _write_synced(new, data)
            if target.exists():
                shutil.copymode(target, new)
            new.replace(target)
        finally:
            new.unlink(missing_ok=True)


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Turn whatever goes wrong with a file into an `InputError` that names it."""
    try:
        yield
    except Exception as error:  # decoders raise all sorts on a damaged file
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


@contextmanager
def _writing(path: PathLike) -> Iterator[None]:
    try:
        yield
    except PickOrderError:
        raise
    except OSError as error:
        raise WriteError(f"Cannot write {path}: {error.strerror or error}") from error


def _write_synced(path: Path, data: bytes) -> None:
    with path.open("xb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _beside(path: Path, role: str) -> Path:
    return path.parent / f".{path.name[:50]}.{role}-{uuid.uuid4().hex[:8]}"


def _one_of(folder: Path, names: tuple[str, ...]) -> Path:
    found = [name for name in names if (folder / name).exists()]
    if len(found) != 1:
        raise InputError(f"{folder} must hold one of {', '.join(names)}; it holds {' and '.join(found) or 'none'}")
    return folder / found[0]


def _read_pixels(path: PathLike) -> Image | np.ndarray:
    import PIL.Image

    with reading(path):
        if Path(path).suffix.lower() == ".npy":
            return np.asarray(np.load(path, mmap_mode="r"))  # mapped, so that limits apply before memory is spent
        with PIL.Image.open(path, formats=_IMAGE_FORMATS) as image:
            check_pixels(*image.size, "it")
            image.load()
        # Older Pillow widens a 16-bit PNG to 32 bits.
        return np.asarray(image, np.uint16) if (image.format, image.mode) == ("PNG", "I") else image
