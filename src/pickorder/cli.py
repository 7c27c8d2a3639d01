"""The `pickorder` command."""

from __future__ import annotations

import functools
import itertools
import json
from pathlib import Path
from typing import Any

import click
import numpy as np

import pickorder
from pickorder import files, report
from pickorder.batch import Batch, NamedFiles, run_each
from pickorder.errors import InputError, PickOrderError
from pickorder.gripper import as_gripper
from pickorder.order import ORDERS
from pickorder.region import Box, Region

_PATH = click.Path(path_type=Path)


class OneLineGroup(click.Group):
    """A group of commands that answer bad input with one line and a non-zero exit."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            raise click.UsageError(error.format_message()) from None
        except BrokenPipeError:
            raise  # click ends quietly when its reader has gone
        except (PickOrderError, OSError) as error:
            raise click.ClickException(report.one_line(error)) from error


@click.group(cls=OneLineGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="pickorder")
def main() -> None:
    """Tell a bin-picking robot which object to take first, from one RGB-D frame."""


def _frame_arguments(command: Any) -> Any:
    for decorate in (
        click.option("--depth-unit-m", type=float, help="Metres per unit of depth: 0.001 for millimetres."),
        click.option("--rectified", is_flag=True, help="The images are the rectified ones of a ROS calibration."),
        click.option("--camera", type=_PATH, help="Intrinsics: ours, RealSense's, ROS's, Open3D's or a 3x3 matrix."),
        click.argument("depth", type=_PATH, required=False),
        click.argument("rgb", type=_PATH),
    ):
        command = decorate(command)
    return command


@main.command()
@_frame_arguments
@click.option("--region", metavar="X0,Y0,X1,Y1|FILE", help="Where to look: a pixel box, a mask, or a 3D box as JSON.")
@click.option("--masks", metavar="FILE|NAME", help="Rank a label image, a .npy or .npz stack, or a segmenter's masks.")
@click.option("--model", metavar="NAME|PATH", help="Use another model than the shipped one.")
@click.option("--order", type=click.Choice(list(ORDERS)), help="'visibility' sorts by visibility alone.")
@click.option("--target", metavar="X,Y", help="Say what to remove to reach the object at this pixel.")
@click.option("--planner", metavar="NAME", help="Plan grasps too. `pickorder plugins` lists the planners.")
@click.option("--planner-option", "planner_options", metavar="KEY=VALUE", multiple=True, help="Such as checkout=DIR.")
@click.option("--gripper", metavar="PRESET", help="The tool to plan for, such as robotiq_2f85.")
@click.option("--filter", "filters", metavar="NAME", multiple=True, help="A grasp filter, such as approach_cone.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table, one line a frame.")
@click.option("--picture", type=_PATH, help="Save a picture of the ranking.")
@click.option("--covers", is_flag=True, help="Draw an arrow from each object to those that it covers.")
@click.option("--labels", type=_PATH, help="Save a 16-bit label image, numbered in pick order.")
def rank(
    rgb: Path,
    depth: Path | None,
    camera: Path | None,
    rectified: bool,
    depth_unit_m: float | None,
    region: str | None,
    masks: str | None,
    target: str | None,
    planner: str | None,
    planner_options: tuple[str, ...],
    gripper: str | None,
    filters: tuple[str, ...],
    as_json: bool,
    picture: Path | None,
    covers: bool,
    labels: Path | None,
    **choices: Any,
) -> None:
    """Put the objects of a frame in pick order.

    Give a colour image and its aligned depth, or one frame folder in their place.

    For many frames, give a folder of frame folders, or a folder of colour images and one of depth. --masks, --picture
    and --labels then name folders too.
    """
    for option, value in ("--gripper", gripper), ("--planner-option", planner_options), ("--filter", filters):
        if value and not planner:
            raise InputError(f"{option} needs --planner")
    inputs = rgb, depth, camera, *map(Path, filter(None, (masks, region)))
    pixel = None if target is None else _numbers(target, 2, "--target must be a pixel, X,Y")
    options = {name: choice for name, choice in choices.items() if choice is not None}
    options["region"] = None if region is None else _read_region(region)
    loaded = pickorder.load_planner(planner, **dict(map(_option, planner_options))) if planner else None
    tool, rules = as_gripper(gripper) if gripper else None, [pickorder.load_filter(name) for name in filters]
    read = functools.partial(files.read_frame, camera=camera, depth_unit_m=depth_unit_m, rectified=rectified)

    def answer(rgbd: pickorder.RGBD, masks: Any, picture: Path | None, labels: Path | None, name: str | None) -> str:
        ranking = pickorder.rank_instances(rgbd, masks=masks, **options)
        route = None if pixel is None else ranking.to_reach(pixel)
        plan = None
        if loaded is not None:
            free = None if route is None else [route[0], *(one for one in route[1:-1] if not one.covered_by)]
            plan = pickorder.plan_grasps(ranking, loaded, gripper=tool, filters=rules, targets=free)
        if picture:
            drawn = ranking.draw(covers)
            files.write_image(picture, drawn if plan is None else pickorder.draw_grasps(rgbd, plan, drawn))
        if labels:
            files.write_image(labels, ranking.labels)
        return (report.as_json if as_json else report.as_text)(ranking, route, plan, name)

    batch = Batch.find(rgb, depth)
    if batch is None:
        _check_outputs([picture, labels], *inputs)
        click.echo(answer(read(rgb, depth), masks and _read_masks(masks), picture, labels, None))
        return

    for option, folder in ("--masks", masks and Path(masks)), ("--picture", picture), ("--labels", labels):
        if folder and not folder.is_dir() and (folder.suffix or folder.exists()):
            raise InputError(f"For many frames, {option} names a folder; got {folder}")
    outputs = {name: [folder and folder / f"{name}.png" for folder in (picture, labels)] for name in batch.names}
    _check_outputs([picture, labels, *itertools.chain(*outputs.values())], *inputs, *(rgb / name for name in outputs))
    if camera:
        files.read_camera(camera, rectified=rectified)  # what is wrong with it is said once
    mask_files = NamedFiles(Path(masks)) if masks and Path(masks).is_dir() else None
    segmenter = pickorder.load_segmenter(masks) if masks and not mask_files else None

    def answer_for(name: str) -> str:
        given = files.read_mask_file(mask_files[name]) if mask_files else segmenter
        return answer(read(*batch.paths(name)), given, outputs[name][0], outputs[name][1], name)

    if failed := run_each(batch.names, answer_for, as_json):
        raise click.ClickException(f"{failed} of {len(batch.names)} frames failed")


@main.command()
@_frame_arguments
@click.option("--picture", type=_PATH, help="Save depth over colour, which shows whether the two are aligned.")
def check(rgb: Path, depth: Path | None, camera: Path | None, picture: Path | None, **options: Any) -> None:
    """Say how much depth a frame has, and its range."""
    from pickorder.draw import draw_alignment

    _check_outputs([picture], rgb, depth, camera)
    rgbd = files.read_frame(rgb, depth, camera=camera, **options)
    if picture:
        files.write_image(picture, draw_alignment(rgbd))
    click.echo(rgbd.check())
    try:
        rgbd.points_at(0, 0)
    except InputError as error:
        click.echo(f"No points or grasps yet. {error}")


@main.command()
@click.option("--picture", type=_PATH, help="Where to save the picture. By default a free name in this folder.")
def demo(picture: Path | None) -> None:
    """Rank a simulated bin that comes with the package."""
    ranking = pickorder.rank_instances(files.read_frame(Path(__file__).with_name("demo_frame")))
    click.echo(report.as_text(ranking))
    content = files.encode_image(ranking.draw(covers=True), picture.suffix if picture else ".png")
    if picture is None:
        names = (Path(f"pickorder-demo{f'-{k}' if k > 1 else ''}.png") for k in itertools.count(1))
        picture = next(name for name in names if not name.exists() or (name.is_file() and name.read_bytes() == content))
    files.write_atomically(picture, content)
    click.echo(f"\nSaved {picture}. For a frame of your own: pickorder rank rgb.png depth.png --picture order.png")


@main.command()
def plugins() -> None:
    """List the planners, segmenters and grasp filters that are installed."""
    from pickorder.plugins import list_plugins

    rows = [(offer.kind, offer.name, offer.plugin, offer.problem or "ready") for offer in list_plugins()]
    click.echo(report.table([("kind", "name", "plugin", "state"), *rows]))


def _option(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--planner-option takes KEY=VALUE; got {text!r}")
    try:
        return key, json.loads(value)
    except ValueError:
        return key, value


def _numbers(text: str, count: int, rule: str) -> np.ndarray:
    try:
        return np.array(text.strip("()[] ").replace(",", " ").split(), float).reshape(count)
    except ValueError:
        raise InputError(f"{rule}; got {text!r}") from None


def _read_masks(text: str) -> np.ndarray | str:
    """The masks in a file, or else the name of a segmenter."""
    return files.read_mask_file(text) if Path(text).suffix or Path(text).is_file() else text


def _read_region(text: str) -> Region:
    path = Path(text)
    if not path.exists():
        return _numbers(text, 4, "--region must be X0,Y0,X1,Y1 or a file that exists")
    if path.suffix.lower() != ".json":
        return files.read_mask_file(path)
    with files.reading(path):
        values = json.loads(path.read_bytes())
        if not (isinstance(values, dict) and {"T_camera_box", "size_m"} <= values.keys()):
            raise InputError("a 3D box has the keys T_camera_box (4x4) and size_m (three lengths)")
        return Box(values["T_camera_box"], values["size_m"])


def _check_outputs(outputs: list[Path | None], *inputs: Path | None) -> None:
    """Refuse to write over an input, or to write two results to one file."""
    if not any(outputs):
        return  # resolving the files of thousands of frames takes seconds
    given = [path for path in inputs if path]
    taken = {file.resolve() for path in given for file in (path, *(path / name for name in files.FRAME_FILES))}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(f"{path} is an input or another output of this command; choose another name")
        taken.add(path.resolve())
