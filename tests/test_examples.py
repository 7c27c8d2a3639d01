"""Every example loads. Those that plan or move a robot are run in tests/planners and tests/lab."""

import runpy
from pathlib import Path

import pytest
from PIL import Image

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_tote_example_draws_both_rankings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(runpy.run_path(str(EXAMPLES / "rank_tote.py"))["given"]) == 8
    assert Image.open("tote.jpg").size == (1280, 480)


@pytest.mark.parametrize("name", sorted({path.name for path in EXAMPLES.glob("*.py")} - {"rank_tote.py"}))
def test_an_example_says_how_to_call_it(name, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [name, "--help"] if name == "ur_bin_picking.py" else [name])
    with pytest.raises(SystemExit) as stopped:
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    assert f"python examples/{name}" in f"{stopped.value} {capsys.readouterr().out}"
