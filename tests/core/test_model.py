import json
import shutil
from unittest.mock import Mock

import pytest
from drawn_scenes import draw

from pickorder import RGBD, ModelError, load_model, rank_instances
from pickorder.detector import Model, Verdict
from pickorder.model_folder import SHIPPED, read_part, write_model

FRAME = RGBD(*draw()[:2])


def test_the_shipped_files_are_small():
    assert sum(path.stat().st_size for path in SHIPPED.rglob("*")) <= 20e6


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("segmenter.onnx", b"cut short", "segmenter.onnx is missing or damaged"),
        ("head.onnx", b"", "head.onnx is missing or damaged"),
        ("model.json", b"{", "model.json is damaged"),
        ("model.json", json.dumps({"format": "pickorder-model", "version": 99}).encode(), "99.*reads"),
    ],
)
def test_a_damaged_model_is_named(tmp_path, name, content, message):
    shutil.copytree(SHIPPED / "compact", tmp_path / "model")
    (tmp_path / "model" / name).write_bytes(content)
    with pytest.raises(ModelError, match=message):
        rank_instances(FRAME, model=tmp_path / "model")


def test_scraps_leave_the_ranking_but_given_masks_never_do():
    shipped = load_model()

    def doubting(graph):
        verdict = Verdict(*shipped.head(graph))
        return verdict._replace(p_whole=0 * verdict.p_whole, p_object=verdict.p_object.clip(max=0.7))

    model, masks = Model(shipped.segmenter, doubting), rank_instances(FRAME).labels
    assert len(rank_instances(FRAME, model=model)) == 0 < len(rank_instances(FRAME, masks, model=model)) == masks.max()


def test_an_unknown_name_is_answered_with_the_known_ones():
    with pytest.raises(ModelError, match="'compact'"):
        load_model("large")


@pytest.mark.parametrize("name", ["segmenter.onnx", "head.onnx"])
def test_overwritten_weights_are_refused_although_they_would_run(tmp_path, name):
    shutil.copytree(SHIPPED / "compact", tmp_path / "model")
    with open(tmp_path / "model" / name, "r+b") as file:
        file.seek(300_000)
        file.write(bytes(100))
    with pytest.raises(ModelError, match=f"{name} is missing or damaged"):
        load_model(tmp_path / "model")


def test_a_disk_that_fills_between_a_models_files_leaves_the_earlier_model(tmp_path, monkeypatch):
    write_model(tmp_path, "compact", {"a": b"old a", "b": b"old b"})
    monkeypatch.setattr("os.fsync", Mock(side_effect=[None, OSError(28, "No space left on device")]))
    with pytest.raises(OSError, match="No space"):
        write_model(tmp_path, "compact", {"a": b"new a", "b": b"new b"})
    assert [read_part(tmp_path, name) for name in "ab"] == [b"old a", b"old b"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b", "model.json"]
