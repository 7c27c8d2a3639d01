"""What the command line prints about a ranking."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pickorder.grasp import Plan
    from pickorder.ranking import Instance, Ranking


def as_json(
    ranking: Ranking, route: list[Instance] | None = None, plan: Plan | None = None, frame: str | None = None
) -> str:
    """The ranking's JSON, with the way to a target, the grasps and the frame's name where they were asked for."""
    values = ({} if frame is None else {"frame": frame}) | ranking.to_dict()
    if route is not None:
        values["to_reach"] = [instance.rank for instance in route]
    if plan is not None:
        values["plan"] = plan.to_dict(ranking)
    return json.dumps(values)


def error_as_json(frame: str, message: str) -> str:
    """The line that stands for a frame that failed."""
    return json.dumps({"frame": frame, "error": message})


def one_line(message: object) -> str:
    return " ".join(str(message).split())


def as_text(
    ranking: Ranking, route: list[Instance] | None = None, plan: Plan | None = None, frame: str | None = None
) -> str:
    """The same for people. Objects are numbered from 1, as in the picture."""
    heading = "pick", "visible", "90% interval", "pixel x,y", "covered by", "why"
    lines = [table([heading, *map(_row, ranking)]) if ranking else f"Nothing to pick: {ranking.reason}"]
    if ranking.blind_share >= 0.05:
        lines.append(f"{ranking.blind_share:.0%} of the region has no depth.")
    if route is not None:
        *above, goal = route
        first = f"remove {_numbers(above)} first" if above else "nothing has to be removed"
        lines.append(f"To reach {goal.rank + 1}, {first}.")
    if plan is not None:
        lines += [f"Skipped {instance.rank + 1}: {reason}" for instance, reason in plan.skipped]
        if plan.target is None:
            lines.append(f"No grasp: {plan.reason}")
        else:
            lines.append(f"Best of {len(plan.grasps)} grasps on {plan.target.rank + 1}: {plan.grasps[0]}")
    return "\n".join(lines if frame is None else [f"{frame}:", *lines, ""])


def table(rows: Sequence[Sequence[str]]) -> str:
    """Rows of text in aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _row(instance: Instance) -> tuple[str, ...]:
    (low, high), (x, y) = instance.visibility_interval, instance.pixel_xy
    above = _numbers(sorted(instance.covered_by, key=lambda other: other.rank)) or "-"
    return (
        str(instance.rank + 1),
        f"{instance.visibility:.2f}",
        f"{low:.2f}-{high:.2f}",
        f"{x},{y}",
        above,
        instance.reason,
    )


def _numbers(instances: Iterable[Instance]) -> str:
    return ", ".join(str(instance.rank + 1) for instance in instances)
