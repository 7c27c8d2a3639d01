"""Camera files: ours, RealSense's, ROS's, OpenCV's, Open3D's and a plain matrix."""

from __future__ import annotations

import dataclasses
import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from pickorder.camera_info import DISTORTION_KEYS, MATRIX_KEYS, PROJECTION_KEYS, camera_info_intrinsics, field, numbers
from pickorder.checks import as_number, as_pose
from pickorder.errors import InputError
from pickorder.frame import RGBD
from pickorder.lens import Intrinsics, check_lens_model

FRAME_VERSION = 1

_NUMBER_KEYS = "depth_unit_m", "time_s"
_DISTORTION_TERMS = "k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"
_KNOWN_FORMS = "JSON with fx, fy, cx and cy, RealSense's or Open3D's JSON, ROS's or OpenCV's YAML, or a 3x3 matrix"
_MOST_BYTES = 1 << 20  # all that is read: an echoed topic may run on for long after its first message


def camera_json(rgbd: RGBD) -> str:
    """Everything about a frame but its images."""
    values = {"format": "pickorder-frame", "version": FRAME_VERSION}
    values |= dataclasses.asdict(rgbd.intrinsics) if rgbd.intrinsics else {}
    values |= {key: getattr(rgbd, key) for key in (*_NUMBER_KEYS, "T_base_camera")}
    lines = (f'  "{key}": {json.dumps(value, default=np.ndarray.tolist)}' for key, value in values.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def parse_camera(path: Path, rectified: bool = False) -> dict[str, Any]:
    """The keyword arguments of `RGBD` that a camera file states."""
    if path.suffix.lower() == ".npy":
        return {"intrinsics": _from_matrix(np.load(path, mmap_mode="r"))}
    values = _load(path)
    if isinstance(values, list):
        return {"intrinsics": _from_matrix(values)}
    if not isinstance(values, dict):
        raise InputError(f"a camera file is {_KNOWN_FORMS}")
    ours = values.get("format") == "pickorder-frame"
    if ours and values.get("version") not in (FRAME_VERSION, str(FRAME_VERSION)):
        raise InputError(f"the frame's version is {values.get('version')!r}; this pickorder reads {FRAME_VERSION}")
    stated: dict[str, Any] = {key: as_number(values[key], key) for key in _NUMBER_KEYS if values.get(key) is not None}
    if (pose := numbers(values, "T_base_camera")).size:
        stated["T_base_camera"] = as_pose(pose.reshape(4, 4) if pose.size == 16 else pose, "T_base_camera")
    intrinsics = _intrinsics(values, rectified)
    if intrinsics is None and not (ours or stated):
        raise InputError(f"no intrinsics among the keys {list(values)!s:.100}. A camera file is {_KNOWN_FORMS}")
    return {"intrinsics": intrinsics, **stated}


def _load(path: Path) -> Any:
    with path.open("rb") as file:
        content, suffix = file.read(_MOST_BYTES), path.suffix.lower()
    if not content.strip():
        raise InputError("the file is empty")
    if suffix in (".yaml", ".yml") or (suffix != ".json" and b"distortion_model:" in content):
        return _first_yaml_document(content)
    if len(content) == _MOST_BYTES:
        raise InputError(f"it has over {_MOST_BYTES:,} bytes. A camera file is {_KNOWN_FORMS}")
    if suffix in (".txt", ".csv"):
        return _numbers_in(content.decode("utf-8-sig"))
    try:
        return json.loads(content, object_pairs_hook=_without_repeats)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"not JSON ({error}). Other camera files end in .yaml, .txt, .csv or .npy") from error


def _numbers_in(text: str) -> list[float]:
    """Those of a matrix as text. A line without any, such as a title, is passed over."""
    found = []
    for count, line in enumerate(text.translate(str.maketrans(',;[]"', "     ")).splitlines(), 1):
        words = line.split("#")[0].split()
        if any(re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", word, re.IGNORECASE) for word in words):
            found += [as_number(word, f"each entry in line {count}") for word in words]
    return found


def _first_yaml_document(content: bytes) -> Any:
    import yaml

    def plain(node: yaml.Node | None) -> Any:
        """Scalars stay text, because YAML's own rules take 1e-05 for a word and 0480 for octal. Tags are ignored."""
        if isinstance(node, yaml.MappingNode):
            return _without_repeats([(key.value, plain(value)) for key, value in node.value])
        if isinstance(node, yaml.SequenceNode):
            return [plain(item) for item in node.value]
        return None if node is None or node.tag.endswith(":null") else node.value

    documents = yaml.compose_all(content.replace(b"%YAML:", b"#YAML:"), yaml.SafeLoader)  # OpenCV's own directive
    try:
        return next(filter(None, map(plain, documents)), None)
    except yaml.MarkedYAMLError as error:
        raise InputError(f"not YAML (line {error.problem_mark.line + 1}: {error.problem})") from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        if values.setdefault(key, value) is not value and values[key] != value:
            raise InputError(f"{key} is given twice, with different values")
    return values


def _intrinsics(values: dict[str, Any], rectified: bool) -> Intrinsics | None:
    if "rectified.0.fx" in values:
        raise InputError(
            "this is the depth sensor's calibration table. Aligned depth needs the colour stream's intrinsics "
            "(fx, fy, ppx, ppy), which `rs-enumerate-devices -c` lists"
        )
    for key in "color_intrinsics", "intrinsics", "intrinsic":
        if isinstance(values.get(key), dict):
            # The size and the distortion may stand beside it.
            return _intrinsics({**values, key: None, **values[key]}, rectified)
    if numbers(values, *PROJECTION_KEYS).size == 12 or "binning_x" in values:
        return camera_info_intrinsics(values, rectified)
    distortion = _distortion(values)
    if rectified and distortion.any():
        raise InputError("it has lens distortion, and no projection matrix to describe the rectified images")
    check_lens_model(field(values, "distortion_model", *["model"] * ("coeffs" in values)), distortion)
    rest = tuple(distortion), field(values, "width", "image_width"), field(values, "height", "image_height")
    if (K := numbers(values, "intrinsic_matrix", *MATRIX_KEYS)).size:
        return _from_matrix(K, *rest)
    names = ("fx", "fy", "ppx", "ppy") if "ppx" in values else ("fx", "fy", "cx", "cy")
    missing = [name for name in names if name not in values]
    if 0 < len(missing) < len(names):
        raise InputError(f"the intrinsics lack {', '.join(missing)}")
    fx, fy, cx, cy = (values.get(name, 0) for name in names)
    return None if missing else Intrinsics(fx, fy, cx, cy, *rest)


def _distortion(values: dict[str, Any]) -> np.ndarray:
    """A list under any of its many spellings, such as dist_coeff or distCoeffs, or else k1, k2 and so on by name."""
    spellings = (key for key in values if re.fullmatch(r"dist(ortion)?[ _-]?(co|param|vec|mat).*", key, re.IGNORECASE))
    if (listed := numbers(values, *DISTORTION_KEYS, *spellings)).size:
        return listed
    terms = np.array([as_number(field(values, key, key.upper(), default=0), key) for key in _DISTORTION_TERMS])
    if terms[5] and not terms[6:].any():  # k1 to k4 alone
        check_lens_model("fisheye", terms)
    return terms if terms[5:].any() else terms[:5]


def _from_matrix(entries: Any, *rest: Any) -> Intrinsics:
    K = np.asarray(entries)
    if K.size != 9:
        raise InputError(f"a camera matrix has 9 numbers, with decimal points; this has {K.size}")
    K = K.astype(np.float64).reshape(3, 3)
    return Intrinsics.from_matrix(K.T if K[2, :2].any() else K, *rest)  # Open3D and MATLAB write it column by column
