"""The paper's claims, each judged by a 95% interval from resampling whole arrangements."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import inf
from typing import Any, NamedTuple

from pickorder.nn.rcnn import Shape
from pickorder_lab.scoring import Fractions, Scores, summarise

from .heads import AMODAL_HEADS, PAPER, VARIANTS
from .methods import DETECTED_BOX, OWN_MASKS
from .run import Settings

LEAST_ARRANGEMENTS = 30  # with fewer, resampled intervals are too narrow
LEAST_MATCHED = 0.5  # without objects to order, all methods look alike
SAME_ORDER = 0.035  # the paper's own clustered interval on Acc@top; also used for rho
SAME_MAE = 0.005
SPEED_UP = 5
LEAST_SEEDS = 3  # with fewer, an interval must clear its bound by the paper's spread between seeds
SEED_SPREAD = {"mae": 0.003, "rho": 0.005, "acc_top": 0.006}
DIGITS = 4  # ablations differ by thousandths


class Claim(NamedTuple):
    """That `method`'s figure less `reference`'s lies within `bounds`. For "time" it is their ratio."""

    text: str
    figure: str
    method: str
    reference: str
    bounds: tuple[float, float]


def _claims() -> Iterator[Claim]:
    for name, head in AMODAL_HEADS.items():
        for figure in "acc_top", "rho":
            yield Claim(f"Orders as well as the {head.label}", figure, PAPER, name, (-SAME_ORDER, inf))
        yield Claim(f"Errs less than the {head.label}", "mae", PAPER, name, (-inf, 0))
        yield Claim(f"At least {SPEED_UP} times as fast as the {head.label}", "time", name, PAPER, (SPEED_UP, inf))
    for figure in "acc_top", "rho":
        yield Claim(f"Orders as well as the {OWN_MASKS}", figure, PAPER, OWN_MASKS, (-SAME_ORDER, inf))
    for name in "visible area", DETECTED_BOX:
        yield Claim(f"Orders better than {name}", "acc_top", PAPER, name, (0, inf))
    yield Claim("A fine-tuned backbone errs less", "mae", "tuned", PAPER, (-inf, 0))
    yield Claim("Without amodal supervision it errs more", "mae", "no-amodal", PAPER, (0, inf))
    for on, where in ("", ""), ("compact-", ", on compact's features"):
        for text, figure, name, bounds in (
            ("L2 errs more", "mae", "l2", (0.0, inf)),
            ("A linear head errs more", "mae", "linear", (0.0, inf)),
            ("Flattening changes little", "mae", "flatten", (-SAME_MAE, SAME_MAE)),
            ("A pairwise loss orders alike", "rho", "pairwise", (-SAME_ORDER, SAME_ORDER)),
        ):
            yield Claim(text + where, figure, on + name, on + PAPER, bounds)


CLAIMS = list(_claims())


def _paired(claim: Claim, scores: Scores, runtime: dict[str, Any]) -> list[tuple[str, Fractions]]:
    """Both methods on each frame, so that what makes a frame hard for both cancels."""
    figure, names = claim.figure, (claim.method, claim.reference)
    if figure == "time":
        return [(group, {figure: (sum(row[names[0]]), sum(row[names[1]]))}) for group, row in runtime["frames"]]
    return [
        (a.arrangement, {figure: (a.figures[figure][0] - b.figures[figure][0], 1)})
        for a, b in zip(*(scores[name] for name in names), strict=True)
        if figure in a.figures and figure in b.figures
    ]


def _obstacle(claim: Claim, arrangements: int, scores: Scores, shape: Shape) -> str:
    """Why no interval could decide the claim in this run, if that is so."""
    if arrangements < LEAST_ARRANGEMENTS:
        return f"{arrangements} arrangements; it takes {LEAST_ARRANGEMENTS}"
    if shape.channels != Shape.channels and VARIANTS[claim.method].features != "compact":
        return "not the paper's network"
    for name in claim.method, claim.reference:
        counts = [one.figures["matched"] for one in scores[name] if one.objects]
        if sum(found for found, _ in counts) < LEAST_MATCHED * sum(there for _, there in counts):
            return "under half of the objects were found"
    return ""


def _verdict(interval: Sequence[float], bounds: tuple[float, float], margin: float = 0) -> str:
    low, high, (least, most) = interval[0] - margin, interval[1] + margin, bounds
    return "held" if least < low and high < most else "failed" if high < least or most < low else "inconclusive"


def judge(claim: Claim, scores: Scores, runtime: dict[str, Any], settings: Settings) -> dict[str, Any]:
    pairs = _paired(claim, scores, runtime)
    measured = summarise(pairs, DIGITS).get(claim.figure)
    why = _obstacle(claim, len({group for group, _ in pairs}), scores, settings.shape)
    verdict = _verdict(measured[1:], claim.bounds) if measured and not why else "inconclusive"
    seeds = min(len(VARIANTS[name].seeds(settings)) for name in {claim.method, claim.reference} & VARIANTS.keys())
    margin = SEED_SPREAD.get(claim.figure, 0) if seeds < LEAST_SEEDS else 0
    if measured and verdict not in ("inconclusive", _verdict(measured[1:], claim.bounds, margin)):
        verdict, why = "inconclusive", "another seed could change it"
    # A method that was trained for less time cannot be shown to be the worse one.
    if verdict == "held" and claim.reference in AMODAL_HEADS and settings.amodal_epochs < settings.epochs:
        verdict, why = "inconclusive", "the amodal heads had fewer epochs"
    if verdict == "failed" and claim.method == "tuned" and settings.tune_epochs < settings.epochs:
        verdict, why = "inconclusive", "the backbone was tuned for fewer epochs"
    if verdict == "inconclusive":
        why = why or "the interval reaches both sides of a bound"
    bounds = [None if abs(bound) == inf else bound for bound in claim.bounds]
    return claim._asdict() | {"bounds": bounds, "measured": measured, "verdict": verdict, "why": why}
