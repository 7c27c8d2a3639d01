"""The whole protocol, at a size that shows only that it works: a narrow network on 64x48 drawings."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from drawn_scenes import iou
from PIL import Image

from pickorder import RGBD, ModelError, load_model, rank_instances
from pickorder_lab.cli import main
from pickorder_lab.frames import read_labelled
from pickorder_lab.paper import fitting
from pickorder_lab.paper.fitting import restore

SMALL = ["--narrow", "--resolution=64", "--rois=24", "--batch-size=2", "--rate=2e-3", "--timed-frames=2"]
LEARNING = [*SMALL, "--steps=320", "--epochs=40", "--amodal-epochs=2", "--tune-epochs=1", "--seeds=1"]
BRIEF = [*SMALL, "--steps=3", "--epochs=1", "--seeds=2", "--costly-seeds=1", "--train-frames=4", "--test-frames=2"]


def write_blocks(folder, seed, count=3):
    """One block half under another, and one apart."""
    rng = np.random.default_rng(seed)
    rgb, depth, labels = (
        np.full((48, 64, 3), 128, np.uint8),
        np.full((48, 64), 700, np.uint16),
        np.zeros((48, 64), "u1"),
    )
    amodal = np.zeros((count, 48, 64), bool)
    (x, y), far = rng.integers(2, 10, 2), rng.integers(4, 26)
    blocks = [(x, y, 40, (220, 40, 40)), (x + 10, y + 6, 110, (40, 40, 220)), (43, far, 60, (40, 220, 40))]
    for k, (x, y, height_mm, colour) in enumerate(blocks[:count]):
        at = slice(y, y + 20), slice(x, x + 19)
        rgb[at], depth[at], labels[at], amodal[k][at] = colour, 700 - height_mm, k + 1, True
    folder.mkdir(parents=True)
    for name, image in ("rgb", rgb), ("depth", depth), ("visible", labels):
        Image.fromarray(image).save(folder / f"{name}.png")
    np.savez(folder / "amodal.npz", masks=amodal)


def paper(data, out, options):
    return CliRunner().invoke(main, ["paper", str(data), "--out", str(out), *options], catch_exceptions=False)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blocks")
    for k in range(16):
        write_blocks(folder / ("train" if k < 12 else "test") / f"pile{k}_0", k, count=0 if k in (3, 15) else 3)
    return folder


@pytest.fixture(scope="module")
def out(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    result = paper(data, folder, LEARNING)
    assert result.exit_code == 0, result.output
    return folder


@pytest.fixture(scope="module")
def frame(data):
    return read_labelled(data / "test" / "pile12_0")


def test_the_protocol_writes_its_tables_and_decides_nothing_at_this_size(out):
    tables, text = json.loads((out / "tables.json").read_text()), (out / "tables.md").read_text()
    assert (tables["scale"]["test_frames"], tables["scale"]["test_instances"]) == (3, 9)
    assert {"uoais", "aisformer", "visibility-head", "compact", "visible area", "random"} <= tables["table1"].keys()
    ours = tables["table1"]["visibility-head"]
    assert ours["matched"][0] > 0.75 and ours["acc_top"][0] == 1 and ours["mae"][0] < 0.1
    assert tables["table1"]["detector's own masks"]["mae"][0] < 0.15
    assert tables["table3"]["pairwise"]["mae"] is None and tables["table3"]["linear"]["parameters"] == 17
    for row in tables["table2"].values():
        *stages, total = row["ms"].values()
        assert len(stages) == 3 and sum(stages) == pytest.approx(total, abs=0.05)
    assert {claim["verdict"] for claim in tables["claims"]} == {"inconclusive"}
    assert all(f"## Table {k}" in text for k in "123") and len(list((out / "figures").iterdir())) == 4


def test_only_the_fine_tuned_row_changes_the_backbone(out):
    name, frozen = "backbone.body.conv1.weight", restore(out / "detector.pt")
    assert frozen[name].shape[1] == 4
    assert torch.equal(load_model(out / "model").rcnn.state_dict()[name], frozen[name])
    assert not torch.equal(restore(out / "heads" / "tuned-0.pt")[f"rcnn.{name}"], frozen[name])


def test_the_model_ranks_a_frame_of_any_size_in_any_unit(out, frame):
    ranking = rank_instances(RGBD(frame.rgb, frame.depth), model=out / "model")
    under, over, apart = (ranking.at(frame.labels == k) for k in (1, 2, 3))
    assert all(iou(one.mask, frame.labels == k) > 0.6 for k, one in enumerate((under, over, apart), 1))
    assert under.visibility < min(over.visibility, apart.visibility)
    assert (under.covered_by, over.covered_by, apart.covered_by) == ([over], [], [])
    assert ranking.to_reach(under) == [over, under] and json.loads(ranking.to_json())

    rgb, depth, labels = (image.repeat(5, 0).repeat(5, 1) for image in (frame.rgb, frame.depth / 1000, frame.labels))
    large = rank_instances(RGBD(rgb, depth), model=out / "model", order="visibility")
    assert large.at(labels == 1).visibility == pytest.approx(under.visibility, abs=0.1)


def test_the_model_takes_masks_and_a_region(out, frame):
    rgbd, speck = RGBD(frame.rgb, frame.depth), np.zeros(frame.labels.shape, bool)
    speck[47, 0] = True
    masks = [frame.labels == 1, frame.labels == 2, speck]
    own = rank_instances(rgbd, model=out / "model")
    given = {one.source_id: one for one in rank_instances(rgbd, masks, model=out / "model")}
    assert all((given[k].mask == mask).all() for k, mask in enumerate(masks))
    assert given[0].visibility == pytest.approx(own.at(masks[0]).visibility, abs=1e-4)
    assert given[0].covered_by == [given[1]] and given[2].confidence < 0.5
    (apart,) = rank_instances(rgbd, region=(42, 0, 64, 48), model=out / "model")
    assert iou(apart.mask, frame.labels == 3) > 0.6


def test_an_empty_table_is_empty_and_loading_draws_no_random_numbers(out, data, tmp_path):
    empty, state = read_labelled(data / "test" / "pile15_0"), torch.get_rng_state()
    assert not rank_instances(RGBD(empty.rgb, empty.depth), model=shutil.copytree(out / "model", tmp_path / "model"))
    assert torch.equal(torch.get_rng_state(), state)


def test_damaged_weights_are_named(out, tmp_path):
    shutil.copy(out / "model" / "model.json", tmp_path)
    (tmp_path / "weights.safetensors").write_bytes(b"cut short")
    with pytest.raises(ModelError, match=r"weights\.safetensors is missing or damaged"):
        load_model(tmp_path)


def test_a_folder_of_other_files_or_of_another_run_is_refused(data, out):
    assert "other steps" in paper(data, out, [*LEARNING, "--steps=7"]).output
    assert "other frames" in paper(data, out, [*LEARNING, "--test-frames=1"]).output
    assert "heads/uoais-*, runtime.pt, scores to" in paper(data, out, [*LEARNING, "--amodal-epochs=3"]).output
    assert "holds other files" in paper(data, data, LEARNING).output


def test_other_compact_weights_under_the_same_name_are_noticed(data, out, tmp_path):
    for name in "features/compact", "scores":
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "run.json").write_text(json.dumps(json.loads((out / "run.json").read_text()) | {"compact_weights": 0}))
    assert "delete its features/compact, scores to" in paper(data, tmp_path, LEARNING).output


def test_an_interrupted_run_ends_as_an_unbroken_one(data, tmp_path, monkeypatch):
    paper(data, tmp_path / "whole", BRIEF)
    store = fitting.store

    def store_and_stop(path, content):
        store(path, content)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(fitting, "SAVE_EVERY_S", 0)
        patch.setattr(fitting, "store", store_and_stop)
        assert (
            paper(data, tmp_path / "broken", [*BRIEF, "--epochs=5"]).exit_code == 1
        )  # unused so far, so it may change
    assert restore(tmp_path / "broken" / "detector.checkpoint")["step"] == 1
    paper(data, tmp_path / "broken", BRIEF)
    whole, broken = (restore(tmp_path / name / "detector.pt") for name in ("whole", "broken"))
    assert all(torch.equal(whole[name], broken[name]) for name in whole)

    stages = {path: path.stat().st_mtime_ns for path in (tmp_path / "broken").rglob("*.pt")}
    (lost := tmp_path / "broken" / "heads" / "l2-1.pt").unlink()
    paper(data, tmp_path / "broken", BRIEF)
    assert [path for path, written_ns in stages.items() if path.stat().st_mtime_ns != written_ns] == [lost]


def test_the_protocol_runs_under_torchrun(data, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "-m", "pickorder_lab.cli"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([*torchrun, "paper", data, "--out", tmp_path, *BRIEF], check=True, env=environment, timeout=600)
    assert len(list((tmp_path / "heads").iterdir())) == 2 * 9 + 5 and (tmp_path / "tables.md").exists()
