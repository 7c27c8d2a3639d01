"""Empty a bin with a UR arm: look, rank, plan on the top object, pick, place, and look again.

\b
python examples/ur_bin_picking.py --cell my-cell.toml              # prints one pick's poses; nothing moves
python examples/ur_bin_picking.py --cell my-cell.toml --execute    # moves the arm
python examples/ur_bin_picking.py --simulate                       # the same code, on an emulated arm in physics
"""

import logging
from pathlib import Path

import click

import pickorder
import pickorder_hardware as hardware
from pickorder.errors import require
from pickorder.loop.log import check_log_folder
from pickorder.planning import fit_planner


@click.command(help=__doc__)
@click.option("--cell", "cell_file", type=Path, help="The cell file; by default the cell.toml beside this script.")
@click.option("--execute", is_flag=True, help="Move the arm. Without this, the poses are only printed.")
@click.option("--target", type=(int, int), metavar="X Y", help="Dig out only the object at this pixel.")
@click.option("--take-covered", is_flag=True, help="As a last resort, pull objects out from under others.")
@click.option("--max-attempts", default=200, show_default=True)
@click.option("--log", type=Path, help="A new folder for every frame and decision.")
@click.option("--simulate", is_flag=True, help="Use an emulated arm and a simulated bin. No hardware is contacted.")
@click.option("--seed", type=click.IntRange(0), help="With --simulate: which bin.  [default: 0]")
@click.option("--gripper", type=click.Choice(["suction", "fingers"]), help="With --simulate.  [default: suction]")
@click.option("--animation", type=click.Path(dir_okay=False, path_type=Path), help="With --simulate: a GIF to write.")
def main(cell_file, execute, simulate, seed, gripper, animation, **options):
    if not simulate and (seed is not None or gripper or animation):
        raise click.UsageError("--seed, --gripper and --animation need --simulate")
    if gripper and cell_file:
        raise click.UsageError("The cell file names the gripper: give --cell or --gripper, not both")
    try:
        if simulate:
            stop = empty_simulated_bin(cell_file, seed or 0, gripper or "suction", animation, options)
        else:
            cell = hardware.read_cell(cell_file or Path(__file__).with_name("cell.toml"))
            check_log_folder(options["log"])  # mistakes are refused before the robot's program is touched
            fit_planner(cell.gripper.planner, cell.gripper.tool)
            with hardware.connect(cell, execute) as (camera, robot):
                stop = empty_bin(cell, camera, robot, options).stop
    except pickorder.PickOrderError as error:
        raise click.ClickException(str(error)) from error
    raise SystemExit(0 if stop.succeeded else 1)


def empty_bin(cell, camera, robot, options):
    logging.getLogger("pickorder").addHandler(logging.NullHandler())  # or a failed run says why twice
    run = pickorder.clear_bin(
        camera, robot, planner=cell.gripper.planner, gripper=cell.gripper.tool, region=cell.bin.box, **options
    )
    try:
        for attempt in run:
            print(attempt)
    finally:
        print(run.stop)
    return run


def empty_simulated_bin(cell_file, seed, gripper, animation, options):
    rig = require("pickorder_lab.cell.rig", "sim,hardware")
    cell = hardware.read_cell(cell_file) if cell_file else rig.standard_cell(gripper)
    with rig.on_loopback(cell, seed, animation) as simulation:
        run = empty_bin(cell, simulation.camera, simulation.robot, options)
        delivered = simulation.snapshot().delivered
    print(f"cleared {delivered.sum()} of {len(delivered)} objects in {run.attempts} attempts")
    return run.stop


if __name__ == "__main__":
    main()
