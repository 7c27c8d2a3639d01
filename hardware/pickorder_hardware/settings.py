"""What the cell file and the calibration file share: checked units, and errors that name the key."""

import difflib
import sys
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from pickorder.checks import as_pose
from pickorder.errors import InputError
from pickorder.files import PathLike, reading

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FILE_VERSION = 1


def within(low: float, high: float, unit: str = "") -> AfterValidator:
    def check(value: float) -> float:
        if not low <= value <= high:
            hint = " Is it in millimetres?" if unit.startswith("m") and low <= value / 1000 <= high else ""
            raise ValueError(f"must be from {low:g} to {f'{high:g} {unit}'.strip()}, not {value:g}.{hint}")
        return value

    return AfterValidator(check)


def _rigid(rows: tuple) -> tuple:
    T = as_pose(rows, "it")
    if np.abs(T[:3, :3].T @ T[:3, :3] - np.eye(3)).max() > 2e-3 or np.linalg.norm(T[:3, 3]) > 5:
        raise ValueError(f"it must be a rotation and a translation of at most 5 m; got {T.round(4).tolist()}")
    return rows


Number = Annotated[float, Field(strict=True)]  # neither true nor "1,5"
Whole = Annotated[int, Field(strict=True)]
Coordinate = Annotated[Number, within(-2.5, 2.5, "m")]
Length = Annotated[Number, within(0.001, 2.0, "m")]
Radians = Annotated[Number, within(-6.284, 6.284, "rad")]
Point = tuple[Coordinate, Coordinate, Coordinate]
URPose = tuple[Coordinate, Coordinate, Coordinate, Radians, Radians, Radians]
_Row = tuple[Number, Number, Number, Number]
Transform = Annotated[tuple[_Row, _Row, _Row, _Row], AfterValidator(_rigid)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


S = TypeVar("S", bound=Settings)


def read_settings(path: PathLike, kind: type[S]) -> S:
    """Read a TOML file of this format version, or say everything that is wrong with it."""
    with reading(path):
        values = tomllib.loads(Path(path).read_text("utf-8-sig"))
        if (version := values.pop("version", None)) != FILE_VERSION:
            found = "it has none" if version is None else f"its version is {version!r}"
            quotes = ", without quotes" if isinstance(version, str) else ""
            raise InputError(f"it must start with `version = {FILE_VERSION}`{quotes}; {found}")
    try:
        return kind.model_validate(values, context=Path(path).resolve().parent)
    except ValidationError as error:
        problems = "".join(f"\n  {_describe(problem, kind)}" for problem in error.errors())
        raise InputError(f"{path} cannot be used:{problems}") from None


def _describe(problem: Any, kind: type[Settings]) -> str:
    steps = [step for step in problem["loc"] if step not in ("robotiq", "vacuum")]  # pydantic adds the union's tag
    key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
    if problem["type"] == "extra_forbidden":
        schema = kind.model_json_schema()
        known = {name for table in (schema, *schema.get("$defs", {}).values()) for name in table.get("properties", ())}
        close = difflib.get_close_matches(steps[-1].lower(), known, n=1)
        if close == steps[-1:]:
            return f"{key}: this key does not belong here"
        return f"{key}: unknown key" + (f"; did you mean {close[0]}?" if close else "")
    if problem["type"].startswith("union_tag"):
        found = f"not {problem['ctx']['tag']!r}" if "tag" in problem["ctx"] else "and is missing"
        return f'{key}.kind: must be "robotiq" or "vacuum", {found}'
    message = "missing" if problem["type"] == "missing" else problem["msg"].removeprefix("Value error, ")
    return f"{key}: {message}" if key else message
