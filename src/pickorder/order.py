"""The rules that turn assessed instances into a pick order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

from pickorder.instance import Instance, pile_on, removal_order

# How much visibility each kind of doubt is worth to the first pick, when it is certain. Later picks pay the same
# from their `prospect`.
NOT_WHOLE, NOT_CLEAR, BEARS_WEIGHT, NO_DEPTH, CUT = 0.2, 0.2, 0.06, 0.1, 0.15
CUT_AT_BEST = 0.98  # visibility speaks only of what is within the image
OUTSIDE = 1e4  # what is covered from outside the region goes last, with all that lies under it


def _penalties(instance: Instance) -> dict[str, float]:
    return {
        "may not be one whole object": NOT_WHOLE * (1 - instance.confidence),
        "may be covered": NOT_CLEAR * (instance.confidence - instance.p_clear),
        "may bear another's weight": BEARS_WEIGHT * (1 - instance.p_liftable),
        "has little depth": NO_DEPTH * max(1 - 2 * instance.depth_share, 0),
        "cut by the image border": CUT * instance.cut_by_border,
    }


def prospect(visibility: Any) -> Any:
    """Visibility, and more for what is not hidden at all. The head is trained on this too, so it may be a tensor."""
    return 2 * visibility + visibility**40


def by_default(instances: Sequence[Instance]) -> list[Instance]:
    """Nothing before what covers it. Otherwise visibility leads; doubts break near-ties."""
    penalties = {instance: _penalties(instance) for instance in instances}
    costs = {one: sum(penalties[one].values()) + OUTSIDE * one.covered_from_outside for one in instances}
    first = removal_order(sorted(instances, key=lambda one: costs[one] - one.visibility))[:1]
    rest = {one: min(one.visibility, CUT_AT_BEST if one.cut_by_border else 1) for one in instances if one not in first}
    scores = {one: prospect(visibility) - costs[one] for one, visibility in rest.items()}
    order = first + _pile_by_pile(dict(sorted(scores.items(), key=lambda item: -item[1])))
    numbers = {instance: number for number, instance in enumerate(order, 1)}
    for instance, doubts in penalties.items():
        instance.reason = f"{instance.visibility:.0%} visible, {_standing(instance, doubts, numbers)}"
    return order


def _pile_by_pile(scores: dict[Instance, float]) -> list[Instance]:
    """An object goes with all that lies on it, by their mean score, so that one poor cover does not bury it."""
    piles = {one: pile_on(one, scores) for one in scores}
    means, order = {one: fmean([scores[other] for other in piles[one]]) for one in scores}, []
    while piles:
        best = set(piles[max(means, key=means.__getitem__)])
        order += removal_order([one for one in piles if one in best])
        for one in [one for one, pile in piles.items() if not best.isdisjoint(pile)]:
            piles[one] -= best
            if piles[one]:
                means[one] = fmean([scores[other] for other in piles[one]])
            else:
                del piles[one], means[one]
    return order


def _standing(instance: Instance, doubts: dict[str, float], numbers: dict[Instance, int]) -> str:
    if instance.covered_by:
        return "under " + ", ".join(map(str, sorted(numbers[other] for other in instance.covered_by)))
    if instance.covered_from_outside:
        return "under an object outside the region"
    state = "uncovered" if instance.visibility > 0.9 else "no cover found"
    worst = max(doubts, key=doubts.__getitem__)
    return f"{state}, {worst}" if doubts[worst] > 0.02 else state


def by_visibility(instances: Sequence[Instance]) -> list[Instance]:
    """The paper's plain sort."""
    for instance in instances:
        instance.reason = f"{instance.visibility:.0%} visible"
    return sorted(instances, key=lambda one: -one.visibility)


ORDERS: dict[str, Callable[[Sequence[Instance]], list[Instance]]] = {"default": by_default, "visibility": by_visibility}
