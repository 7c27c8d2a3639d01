import json
import os
import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from drawn_scenes import draw, iou

import pickorder
from pickorder.nn.compact import Compact
from pickorder.nn.segmenter import Segmenter
from pickorder_lab.cli import main
from pickorder_lab.frames import STAGES, LabelledFrame, Sample, arrangement, find_frames, split
from pickorder_lab.sim.generate import Recipe, simulate
from pickorder_lab.train import head
from pickorder_lab.train.losses import SegmenterLoss
from pickorder_lab.train.muon import WEIGHT_DECAY, Muon
from pickorder_lab.train.samples import WHOLE, make_batch, make_sample, varied
from pickorder_lab.train.segmenter import blend_into, train_segmenter

QUICK = ["--batch-size", "2", "--head-epochs", "1", "--head-frames", "4"]


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frames")
    simulate(folder, 30, Recipe(seed=901, views=1))
    return folder


def test_no_arrangement_serves_two_stages(tmp_path):
    paths = [tmp_path / f"scene{k}_{view}" for k in range(200) for view in range(3)]
    stages = [{arrangement(path) for path in split(paths, stage)} for stage in STAGES]
    assert sum(map(len, stages)) == len(set.union(*stages)) == 200


def test_targets_mark_the_covered_side_of_a_boundary():
    amodal = np.zeros((2, *WHOLE), bool)
    amodal[0, 50:150, 100:220], amodal[1, 100:200, 100:220] = True, True
    labels = np.where(amodal[1], 2, amodal[0])
    frame = LabelledFrame(np.zeros((*WHOLE, 3), np.uint8), np.ones(WHOLE), labels, amodal, None)
    sample = make_sample(np.random.default_rng(0), frame, WHOLE)
    assert [np.flatnonzero(target.any(1)).tolist() for target in sample["maps"][1:]] == [[99, 100], [98, 99]]
    assert sample["truth"][0, :2].tolist() == [1, 0.5]


def test_a_varied_frame_keeps_its_colours_depth_and_labels_together():
    amodal = np.zeros((2, *WHOLE), bool)
    amodal[0, 50:150, 20:120], amodal[1, 50:150, 70:150] = True, True
    labels = np.where(amodal[1], 2, amodal[0])
    frame = LabelledFrame(np.dstack([np.uint8(100 * labels)] * 3), 900 - 100 * labels, labels, amodal, None)
    frames = [varied(np.random.default_rng(seed), frame) for seed in range(20)]
    assert {one.labels[100, 30] for one in frames} == {0, 1}
    assert 0 < sum(len(np.unique(one.depth)) > 3 for one in frames) < 10
    assert len({one.rgb.max() for one in frames}) > 5
    for one in frames:
        assert (np.rint((900 - one.depth) / 100) == one.labels).all() and one.hidden_share[1, 0] == 0.5
        assert one.rgb[one.labels == 2].mean() > one.rgb[one.labels == 0].mean() + 50


def test_the_head_learns_a_small_pile_in_a_large_frame_from_close_up_with_its_own_truth():
    blocks = [(280, 200, 330, 240, 15, (200, 60, 50)), (305, 200, 365, 250, 30, (40, 90, 200))]
    rgb, depth, labels, _ = draw(blocks)
    amodal = np.array([draw([block])[2] > 0 for block in blocks])
    sample = Sample("pile_0", "pile", lambda: LabelledFrame(rgb, depth, labels, amodal, None))
    with patch.object(head, "View", side_effect=AssertionError("the whole frame was used")):
        *_, objects = head.collect(pickorder.load_model(), [sample], joined=True)
    assert sorted(objects.node_truth[objects.node_weight[:, 0] > 0, 0]) == [0.5, 1]


def test_a_blend_lies_its_share_of_the_way_to_the_other_segmenter():
    own, other = Segmenter(), Compact.load().segmenter
    expected = {name: 0.75 * value + 0.25 * other.state_dict()[name] for name, value in own.state_dict().items()}
    blend_into(own, other, 0.25)
    for name in "maps.weight", "layer1.0.bn1.running_var":
        torch.testing.assert_close(own.state_dict()[name], expected[name])


@pytest.mark.parametrize("shape", [(8, 4, 3, 3), (16, 4, 1, 1)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_muon_follows_torchs_own(shape, dtype):
    torch.manual_seed(0)
    start = torch.randn(shape)
    kernel, matrix = start.clone(memory_format=torch.channels_last), start.flatten(1).clone()
    ours = Muon([kernel], dtype, lr=0.1)
    theirs = torch.optim.Muon([matrix], 0.1, WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw")
    for gradient in torch.randn(5, *shape):
        kernel.grad, matrix.grad = gradient, gradient.flatten(1)
        ours.step()
        theirs.step()
    assert (kernel.flatten(1) - matrix).norm() < 0.1 * (start.flatten(1) - matrix).norm()


def test_training_lowers_the_loss_and_resumes_exactly(frames, tmp_path):
    batch = make_batch(np.random.default_rng(0), find_frames([frames])[:4], WHOLE)

    def fresh():
        torch.manual_seed(0)
        return Segmenter()

    @torch.no_grad()
    def loss(segmenter):
        losses = SegmenterLoss(segmenter).train()(batch)
        return (losses["object"] + losses["edge"]).item()

    trained = train_segmenter(fresh(), [frames], tmp_path / "checkpoint.pt", 20, 2, rate=0.03)
    again = train_segmenter(Segmenter(), [frames], tmp_path / "checkpoint.pt", 20, 2)
    assert all((again.state_dict()[name] == value).all() for name, value in trained.state_dict().items())
    assert loss(trained) < 0.9 * loss(fresh())


def test_the_last_steps_leave_the_batch_norms_alone(frames, tmp_path, monkeypatch):
    monkeypatch.setattr("pickorder_lab.train.segmenter.WARM_UP", 1)
    segmenter, checkpoint = Segmenter(), tmp_path / "checkpoint.pt"
    stem = segmenter.conv1.weight.clone()
    train_segmenter(segmenter, [frames], checkpoint, 5, 1)
    assert torch.load(checkpoint, weights_only=True)["states"][0]["segmenter.bn1.num_batches_tracked"] == 3
    assert torch.allclose(segmenter.conv1.weight, stem)


def test_fine_tuning_under_torchrun_gives_a_working_model(frames, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    train = ["-m", "--", "pickorder_lab.cli", "train", frames, "--out", tmp_path, "--start", "compact", "--steps", "4"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([*torchrun, *train, *QUICK], check=True, env=environment, timeout=600)
    assert torch.load(tmp_path / "checkpoint.pt", weights_only=True)["step"] == 4
    tuned, shipped = Compact.load(tmp_path), Compact.load()
    assert not torch.equal(tuned.segmenter.maps.weight, shipped.segmenter.maps.weight)
    assert tuned.head.widening != shipped.head.widening
    rgb, depth, labels, _ = draw()
    assert (
        max(iou(one.mask, labels == 4) for one in pickorder.rank_instances(pickorder.RGBD(rgb, depth), model=tmp_path))
        > 0.8
    )


def test_the_shipped_model_ranks_unseen_piles(frames, tmp_path):
    arguments = ["evaluate", str(frames), "--json", "--plot", str(tmp_path / "plot.png")]
    result = json.loads(CliRunner().invoke(main, arguments, catch_exceptions=False).stdout)
    figures = {name: mean for name, (mean, *_) in result["methods"]["default"].items()}
    assert result["frames"] + result["empty_frames"] == 30 and (tmp_path / "plot.png").exists()
    assert figures["acc_top"] > 0.8 and figures["mae"] < 0.09 and figures["covers_f1"] > 0.65
    assert 0.82 < figures["interval_holds"] < 0.98


def test_too_few_frames_are_refused_before_training(tmp_path):
    result = CliRunner().invoke(main, ["train", str(tmp_path), "--out", str(tmp_path / "model")])
    assert result.exit_code == 1 and "no labelled frames" in result.output


def test_a_damaged_checkpoint_and_an_unusable_folder_get_one_line(frames, tmp_path):
    (tmp_path / "checkpoint.pt").write_text("cut short")
    for out in (tmp_path, tmp_path / "checkpoint.pt" / "model"):
        result = CliRunner().invoke(main, ["train", str(frames), "--out", str(out)], catch_exceptions=False)
        assert result.exit_code == 1 and len(result.output.splitlines()) == 1 and "checkpoint.pt" in result.output
