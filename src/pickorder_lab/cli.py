"""`pickorder-lab`. Each command is imported when it is asked for, so that it needs only its own extra."""

from __future__ import annotations

from typing import Any

import click

from pickorder.cli import OneLineGroup
from pickorder.errors import require


class _Commands(OneLineGroup):
    """A group whose `table` maps a name to (the module that has its `command`, the extra that it needs, a summary)."""

    def __init__(self, table: dict[str, tuple[str, str, str]], **options: Any) -> None:
        super().__init__(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120}, **options)
        self.table = table

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.table:
            return None
        module, extra, _ = self.table[cmd_name]
        command: click.Command = require(f"pickorder_lab.{module}", extra).command if module else bench
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, _, summary) in self.table.items()])


@click.group(
    cls=_Commands,
    invoke_without_command=True,
    table={
        "speed": ("bench.speed", "lab", "Every interface on small and large inputs, and memory."),
        "accuracy": ("bench.accuracy", "lab", "Accuracy against time, for models and rules."),
        "planners": ("bench.planners", "sim", "How often and how fast each planner finds a grasp."),
        "first-pick": ("bench.first_pick", "sim", "How often each order's first object lifts out cleanly, in physics."),
        "clearing": ("bench.clearing", "sim,hardware", "Emptying bins in the simulated cell."),
        "retrieval": ("bench.retrieval", "sim,hardware", "Digging out a covered object in the simulated cell."),
    },
)
@click.pass_context
def bench(ctx: click.Context) -> None:
    """Measure speed and success. With no command, this runs `speed`."""
    if ctx.invoked_subcommand is None:
        require("pickorder_lab.bench.speed", "lab").command.main([], standalone_mode=False)


@click.group(
    cls=_Commands,
    table={
        "simulate": ("sim.command", "sim", "Write labelled frames of random piles."),
        "train": ("train.command", "lab", "Train or fine-tune the compact model."),
        "evaluate": ("evaluate", "lab", "Score models and rule baselines on a data set."),
        "paper": ("paper.command", "lab", "Run the published method, its baselines and its ablations."),
        "bench": ("", "", "Measure speed and success."),
    },
)
@click.version_option(package_name="pickorder")
def main() -> None:
    """Make data for pickorder, train it and measure it."""


if __name__ == "__main__":  # for `torchrun -m -- pickorder_lab.cli`
    main()
