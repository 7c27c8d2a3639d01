import json

import numpy as np
import pytest
from click.testing import CliRunner
from layouts import pile, write_bop, write_folders
from PIL import Image

from pickorder import RGBD, Ranking
from pickorder_lab import rules
from pickorder_lab.cli import main
from pickorder_lab.evaluate import measure_beliefs, reliability
from pickorder_lab.frames import LabelledFrame
from pickorder_lab.scoring import overlaps, report, score_frame, summarise


def test_figures_on_a_frame_worked_out_by_hand():
    amodal = np.zeros((3, 10, 40), bool)
    amodal[0, :, :10] = amodal[1, :, 5:15] = amodal[2, :, 13:23] = True  # each lies on the one before
    labels = (amodal * np.arange(1, 4)[:, None, None]).max(0)
    frame = LabelledFrame(np.zeros((10, 40, 3), np.uint8), np.ones((10, 40)), labels, amodal, None)
    assert frame.visibility.tolist() == [0.5, 0.8, 1]
    masks = [labels == k for k in (2, 3, 1)]
    ranking = Ranking.from_masks(RGBD(frame.rgb, frame.depth), masks, [0.8, 0.9, 0.3], covers=[(1, 0), (1, 2)])
    fractions = score_frame("a", frame, masks, [0.8, 0.9, 0.3]).figures
    fractions |= measure_beliefs(ranking, frame, overlaps(frame, masks))[0]
    figures = {name: over / under for name, (over, under) in fractions.items()}
    expected = {"acc_top": 0, "matched": 1, "mae": 0.1, "rho": 0.5, "interval_holds": 1 / 3, "covers_f1": 0.5}
    assert figures == pytest.approx(expected | {"interval_width": 0})


def test_more_views_of_the_same_arrangements_do_not_narrow_an_interval():
    frames = [(str(k), {"acc_top": (k % 2, 1)}) for k in range(100)]
    assert summarise(frames * 5) == summarise(frames) == {"acc_top": pytest.approx([0.5, 0.4, 0.6], abs=0.02)}


def test_reliability_counts_each_bin():
    rows = reliability([(0.05, False), (0.9, True), (1.0, False)])
    assert rows.tolist() == [[0.05, 0, 1], [0.95, 0.5, 2]]


def test_nothing_a_fragment_or_a_merger_first_is_a_miss():
    frame = pile()
    top = frame.labels == 3
    fragment = top & (np.cumsum(top).reshape(top.shape) < top.sum() / 3)
    firsts = [[top], [], [fragment, top], [frame.labels > 0], [np.zeros_like(top), top]]
    assert [score_frame("a", frame, masks).figures["acc_top"][0] for masks in firsts] == [1, 0, 0, 0, 0]


def test_empty_frames_are_counted_apart():
    full = pile()
    empty = LabelledFrame(full.rgb, full.depth, 0 * full.labels, full.amodal[:0], None)
    result = report({"m": [score_frame("a", full, [full.labels == 3]), score_frame("b", empty, [full.labels == 3])]})
    assert (result["frames"], result["empty_frames"], result["instances"]) == (1, 1, 3)
    assert result["methods"]["m"]["acc_top"] == [1, 1, 1] and result["methods"]["m"]["empty_is_empty"] == [0, 0, 0]


def test_rules_on_a_pile_worked_out_by_hand():
    frame = pile()
    masks = frame.labels == np.arange(1, 4)[:, None, None]
    scores = {name: rule(frame.depth, masks) for name, rule in rules.RULES.items()}
    assert scores["visible area"] == pytest.approx([0.5, 0.75, 1])
    assert scores["box-normalised area"] == pytest.approx([1, 0.75, 1])
    assert scores["nearest first"].tolist() == [-680, -660, -640]
    assert scores["free outline"] == pytest.approx([1 - 20 / 60, 1 - 20 / 80, 1])


@pytest.mark.parametrize("rule", rules.RULES.values())
def test_a_rule_is_blind_to_the_order_of_the_masks_and_copes_without_depth(rule):
    masks = np.kron(np.eye(8), np.ones((4, 4))).astype(bool) & (np.arange(32) // 4 == np.arange(8)[:, None, None])
    depth = np.zeros((32, 32), np.uint16)
    forward, backward = (given[rules.pick_order(rule(depth, given), given)] for given in (masks, masks[::-1]))
    assert np.array_equal(forward, backward)
    assert rule(depth, masks[:0]).shape == (0,)


def evaluate(*arguments):
    return CliRunner().invoke(main, ["evaluate", *map(str, arguments)], catch_exceptions=False).stdout


def test_evaluate_gives_the_same_figures_in_two_layouts_and_draws_them(tmp_path):
    frames = [pile(k) for k in range(2)]
    write_folders(tmp_path / "ours", frames)
    write_bop(tmp_path / "bop/test", frames)
    write_bop(tmp_path / "bop/train", frames)
    ours = json.loads(evaluate(tmp_path / "ours", "--given-masks", "--json"))
    bop = json.loads(evaluate(tmp_path / "bop", "--given-masks", "--json", "--figures", tmp_path / "figures"))
    assert (bop["frames"], bop["instances"]) == (2, 6) and bop["methods"] == ours["methods"]
    assert list(bop["methods"]) == ["default", "visibility", *rules.RULES]
    assert bop["methods"]["nearest first"] == {name: [1, 1, 1] for name in ("acc_top", "matched", "rho")}
    assert [np.std(Image.open(path).convert("L")) > 5 for path in (tmp_path / "figures").iterdir()] == [True] * 4
    assert evaluate(tmp_path / "bop", "--split", "all", "--order", "default").startswith("4 frames, 12 instances")


def test_an_order_scores_the_same_alone_as_beside_another(tmp_path):
    write_folders(tmp_path, [pile(k) for k in range(2)])
    both = json.loads(evaluate(tmp_path, "--given-masks", "--json"))["methods"]
    alone = json.loads(evaluate(tmp_path, "--given-masks", "--json", "--order", "visibility"))["methods"]
    assert both["visibility"].items() <= alone["visibility"].items() and both["random"] == alone["random"]


def test_a_frame_without_depth_is_a_miss_for_every_method(tmp_path):
    frame = pile()
    frame.depth[:] = 0
    write_folders(tmp_path, [frame])
    result = json.loads(evaluate(tmp_path, "--json", "--figures", tmp_path / "figures"))
    assert {figures["acc_top"][0] for figures in result["methods"].values()} == {0}
