from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torchvision.models.detection import maskrcnn_resnet50_fpn

from pickorder.nn import VisibilityHead
from pickorder.nn.maskrcnn import KNOTS, MaskRCNN
from pickorder.nn.pasting import paint, paste
from pickorder.nn.rcnn import Shape, cut_out
from pickorder_lab.paper import accuracy, detector
from pickorder_lab.paper.calibration import calibrate
from pickorder_lab.paper.claims import CLAIMS, judge
from pickorder_lab.paper.features import Cache
from pickorder_lab.paper.fitting import batches, fit
from pickorder_lab.paper.heads import AMODAL_HEADS, HEAD_ABLATIONS, PAPER, visibility_loss
from pickorder_lab.paper.methods import visibilities
from pickorder_lab.paper.uoais import UOAISHeads
from pickorder_lab.scoring import FrameScore

WHOLE_FRAME = torch.tensor([[0.0, 0, 1, 1]])


def test_the_head_is_equation_2():
    head, features = VisibilityHead(256), torch.randn(5, 256, 14, 14)
    w1, b1, w, b = (p.detach().numpy() for p in head.parameters())
    hidden = np.maximum(features.numpy().mean((2, 3)) @ w1.T + b1, 0)
    np.testing.assert_allclose(head(features).detach(), 1 / (1 + np.exp(-hidden @ w[0] - b)), atol=1e-6)
    with torch.device("meta"):
        heads = head, VisibilityHead(256, hidden=0), VisibilityHead(256, flatten=True)
    assert [sum(p.numel() for p in one.parameters()) for one in heads] == [66_049, 257, 12_845_569]


def handful(channels):
    """Three frames of two instances: bands whose right ends are hidden, and features that show what is where."""
    torch.manual_seed(0)
    masks, visible_px = torch.zeros(6, 3, 28, 28), [28, 8, 22, 14, 18, 28]
    for mask, width in zip(masks, visible_px, strict=True):
        mask[0, 4:24, :width] = mask[1, 4:24] = mask[2, 4:24, width:] = 1
    features = nn.functional.conv2d(masks[:, [0, 2], ::2, ::2], torch.randn(channels, 2, 1, 1))
    return features, masks, torch.tensor(visible_px) / 28, torch.arange(6) // 2


def descend(head, loss, steps, rate, folder, clip=False):
    optimiser = torch.optim.Adam(head.parameters(), rate, fused=True)
    fit(head, optimiser, lambda steps: (loss() for _ in steps), steps, folder / "head.pt", clip)
    head.requires_grad_(False)


@pytest.mark.parametrize("variant", HEAD_ABLATIONS.values(), ids=HEAD_ABLATIONS)
def test_each_visibility_head_fits_a_handful_of_frames(variant, tmp_path):
    features, _, truth, frames = handful(32)
    head = VisibilityHead(32, variant.hidden, variant.flatten)
    rate = 1e-3 if variant.hidden else 2e-2
    descend(head, lambda: visibility_loss(variant.loss, head.logits(features), truth, frames), 150, rate, tmp_path)
    if variant.loss == "pairwise":
        assert torch.equal(head.logits(features).view(3, 2).argmax(1), truth.view(3, 2).argmax(1))
    else:
        assert (head(features) - truth).abs().mean() < 0.06


@pytest.mark.parametrize("variant", AMODAL_HEADS.values(), ids=AMODAL_HEADS)
def test_each_amodal_head_fits_a_handful_of_frames(variant, tmp_path):
    features, masks, truth, _ = handful(16)
    head = variant.amodal_head(16)
    for layer in head.modules():
        if isinstance(layer, nn.MultiheadAttention):
            layer.dropout = 0  # drawing it would take most of this test's time
    descend(
        head,
        lambda: head.loss(features, masks, truth),
        120,
        1e-3 if variant.amodal_head is UOAISHeads else 5e-3,
        tmp_path,
        clip=True,
    )
    logits = head(features)[0]
    assert ((logits > 0) == masks[:, :2]).float().mean() > 0.95
    assert np.abs(visibilities(logits, WHOLE_FRAME.expand(6, 4), (56, 56)) - truth.numpy()).mean() < 0.06


def test_targets_are_clipped_and_pairs_stay_within_a_frame():
    logits, truth = torch.tensor([30.0, -30.0]), torch.tensor([1.0, 0.0])
    assert visibility_loss("l1", logits, truth, torch.zeros(2)) == pytest.approx(0.01, abs=1e-6)
    assert visibility_loss("pairwise", -logits, truth, torch.zeros(2)) == pytest.approx(60)
    assert visibility_loss("pairwise", -logits, truth, torch.arange(2)) == 0


def test_an_epoch_holds_every_row_once_wherever_it_is_resumed():
    groups = np.arange(50) // 5
    drawn = list(batches(groups, 16, range(8), seed=1))
    for epoch in np.concatenate(drawn).reshape(2, 50):
        assert sorted(epoch) == list(range(50)) and np.count_nonzero(np.diff(groups[epoch])) == 9
    assert all(map(np.array_equal, batches(groups, 16, range(5, 8), seed=1), drawn[5:]))


@pytest.mark.parametrize("seed", range(5))
def test_a_mask_cut_out_and_pasted_is_the_same_mask(seed):
    rng, mask = np.random.default_rng(seed), torch.zeros(1, 40, 60, dtype=torch.bool)
    (y, x), (height, width) = rng.integers(0, 26, 2), rng.integers(2, 15, 2)
    mask[0, y : y + height, x : x + width] = torch.ones(height, width).tril().bool()
    boxes = detector.boxes_of(mask)
    logits = cut_out(mask[:, None], torch.zeros(1), boxes).logit(1e-4)
    labels = paint(paste(logits.expand(2, -1, -1, -1), boxes.expand(2, 4), (40, 60)), (40, 60))
    assert (labels == mask[0].numpy()).all()  # and the repeat is dropped


def test_the_coco_start_computes_what_torchvision_does_on_colour(monkeypatch):
    stock = maskrcnn_resnet50_fpn(weights=None, weights_backbone=None).eval()  # the checkpoint's layout
    monkeypatch.setattr(detector, "maskrcnn_resnet50_fpn", lambda weights: stock)
    state = {name: value for name, value in stock.state_dict().items() if "num_batches" not in name}
    monkeypatch.setattr(stock, "state_dict", lambda: state)
    rcnn, image = detector.initial(Shape(), "coco").eval(), torch.randn(4, 32, 64)
    assert 43e6 < sum(p.numel() for p in rcnn.parameters()) < 45e6
    with torch.no_grad():
        pyramid, expected = rcnn.pyramid([image]), stock.backbone(image[None, :3])["0"]
        assert (pyramid.levels["0"] - expected).abs().max() < 1e-3 * expected.abs().max()
        assert rcnn.features(pyramid, [WHOLE_FRAME]).shape == (1, 256, 14, 14)


def test_the_interval_holds_nine_times_in_ten():
    torch.manual_seed(0)
    model, pooled = MaskRCNN(nn.Identity(), VisibilityHead(1, hidden=0)), 2 * torch.randn(4000, 1, 1, 1)
    nn.init.ones_(model.head.out.weight)
    predicted = model.head(pooled).detach()
    truth = (predicted + (0.2 - 0.15 * predicted) * torch.randn(4000)).clamp(0, 1)
    columns = {"pooled": pooled, "visibility": truth, "detected": truth >= 0, "frame": torch.arange(4000)}
    calibrate(model, Cache([{name: column[:2000] for name, column in columns.items()}]))
    low, high, p_uncovered = (np.interp(predicted[2000:], KNOTS, row) for row in model.calibration)
    truth = truth[2000:].numpy()
    assert 0.86 < np.mean((low <= truth) & (truth <= high)) < 0.94
    assert p_uncovered.mean() == pytest.approx(np.mean(truth >= 0.95), abs=0.03)


FULL = SimpleNamespace(shape=Shape(), epochs=30, amodal_epochs=30, tune_epochs=30, seeds=3, costly_seeds=3)


@pytest.mark.parametrize(
    "ours, changes, verdict",
    [
        (0.80, {}, "held"),
        (0.50, {}, "failed"),
        (0.765, {}, "inconclusive"),
        (0.80, {"arrangements": 10}, "inconclusive"),
        (0.80, {"found": 4}, "inconclusive"),
        (0.80, {"amodal_epochs": 1}, "inconclusive"),
        (0.50, {"amodal_epochs": 1}, "failed"),
        (0.80, {"shape": replace(Shape(), channels=16)}, "inconclusive"),
    ],
)
def test_a_claim_is_decided_only_by_evidence(ours, changes, verdict):
    def scores(acc_top):
        figures = {"matched": (changes.get("found", 9), 10)}
        return [
            FrameScore(str(k % changes.get("arrangements", 100)), 10, figures | {"acc_top": (hit, 1)}, None, None)
            for k, hit in enumerate(1.0 * (np.arange(200) < 200 * acc_top))
        ]

    claim = next(one for one in CLAIMS if (one.figure, one.reference) == ("acc_top", "uoais"))
    result = judge(claim, {PAPER: scores(ours), "uoais": scores(0.8)}, {}, SimpleNamespace(**vars(FULL) | changes))
    assert result["verdict"] == verdict and result["measured"][0] == pytest.approx(ours - 0.8)


@pytest.mark.parametrize("worse, seeds, verdict", [(0.0004, 3, "held"), (0.002, 1, "inconclusive"), (0.004, 1, "held")])
def test_one_seed_cannot_decide_a_small_difference(worse, seeds, verdict):
    scores = {
        name: [FrameScore(str(k), 1, {"matched": (1, 1), "mae": (mae, 1)}, None, None) for k in range(40)]
        for name, mae in ((PAPER, 0.1), ("l2", 0.1 + worse))
    }
    claim = next(one for one in CLAIMS if one.method == "l2")
    assert judge(claim, scores, {}, SimpleNamespace(**vars(FULL) | {"seeds": seeds}))["verdict"] == verdict


def test_a_pairwise_head_keeps_its_order_where_a_sigmoid_saturates():
    head = VisibilityHead(1, hidden=0)
    nn.init.ones_(head.out.weight)
    found = SimpleNamespace(features=torch.tensor([20.0, 40, 30]).view(3, 1, 1, 1))
    assert accuracy._answer(HEAD_ABLATIONS["pairwise"], SimpleNamespace(head=head), found).argsort().tolist() == [
        0,
        2,
        1,
    ]


@pytest.mark.parametrize("slower, verdict", [(6, "held"), (2, "failed")])
def test_speed_is_judged_end_to_end(slower, verdict):
    scores = {name: [FrameScore("", 1, {"matched": (1, 1)}, None, None)] for name in (PAPER, "uoais")}
    frames = [(str(k), {PAPER: [0.8, 0.001, 0.199], "uoais": [0.8, slower - 1, 0.2]}) for k in range(40)]
    result = judge(next(one for one in CLAIMS if one.figure == "time"), scores, {"frames": frames}, FULL)
    assert result["verdict"] == verdict and result["measured"] == [slower] * 3
