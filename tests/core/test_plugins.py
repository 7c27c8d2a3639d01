import subprocess
import sys
import textwrap
from importlib.util import find_spec

import pytest

import pickorder
from pickorder import plugins


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a real distribution with an entry point on the path."""

    def install(name, source):
        (tmp_path / f"{name}.py").write_text("import pickorder\n" + textwrap.dedent(source))
        info = tmp_path / f"{name}-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[pickorder]\n{name} = {name}\n")
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.delitem(sys.modules, name, raising=False)
        plugins._installed.cache_clear()

    yield install
    plugins._installed.cache_clear()


def offering(hook, result):
    return f"@pickorder.hookimpl\ndef pickorder_{hook}():\n    return {result}\n"


def test_each_hook_offers_by_name_and_takes_options(install):
    install(
        "mine",
        offering("grasp_planners", "{'p': lambda n=1: lambda rgbd, target: [n]}")
        + offering("segmenters", "{'s': lambda n: lambda rgbd: n}")
        + offering("grasp_filters", "{'f': lambda: lambda rgbd, target, grasps: grasps[:1]}"),
    )
    assert pickorder.load_planner("p", n=5).plan(None, None) == [5]
    assert pickorder.load_segmenter("s", n=7)(None) == 7
    assert pickorder.load_filter("f")(None, None, [1, 2]) == [1]
    assert pickorder.load_segmenter(len) is len


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("import a_compiled_op", "No module named 'a_compiled_op'"),
        ("raise SystemExit('no GPU')", "no GPU"),
        (offering("grasp_planners", "1 / 0"), "ZeroDivisionError"),
        (offering("grasp_planners", "['a list']"), "{name: factory}"),
        (offering("grasp_planers", "{}"), "pickorder_grasp_planers"),
        ("@pickorder.hookimpl\ndef pickorder_segmenters(what): ...", "what"),
    ],
)
def test_a_broken_plugin_disables_only_itself(install, source, problem):
    install("broken", source)
    assert pickorder.load_planner("suction").gripper.diameter_m == 0.02
    (offer,) = (offer for offer in plugins.list_plugins() if offer.kind == "plugin")
    assert offer.name == "broken" and problem in offer.problem
    with pytest.raises(pickorder.InputError, match=r"Known: antipodal, .*suction.*'broken' is disabled"):
        pickorder.load_planner("theirs")


def test_a_missing_library_is_listed_and_explained(install):
    source = "def heavy():\n    import not_there\nheavy.requires = ('not_there',)\n"
    install("needy", source + offering("grasp_planners", "{'heavy': heavy}"))
    assert [o.problem for o in plugins.list_plugins() if o.name == "heavy"] == ["needs not_there, not installed"]
    with pytest.raises(pickorder.PluginError, match="not_there"):
        pickorder.load_planner("heavy")


def test_install_order_never_decides_between_two_of_a_name(install):
    install("rival", offering("grasp_planners", "{'suction': lambda: lambda rgbd, target: ['rival']}"))
    with pytest.raises(pickorder.PluginError, match="'rival:suction'"):
        pickorder.load_planner("suction")
    assert pickorder.load_planner("rival:suction").plan(None, None) == ["rival"]


@pytest.mark.parametrize("name", ["antipodal", "graspnet"])
def test_a_misspelt_option_is_answered_with_the_real_ones(name):
    with pytest.raises(pickorder.InputError, match=r"'griper'.*Its options: (gripper|model, checkout)"):
        pickorder.load_planner(name, griper="cup")


def test_listing_imports_no_torch_and_says_when_it_is_missing():
    code = """
import sys
from pickorder.plugins import list_plugins
print([offer.problem for offer in list_plugins() if "graspnet" in offer.name], "torch" in sys.modules)
sys.modules["torch"] = None
print([offer.problem for offer in list_plugins() if "graspnet" in offer.name])
"""
    lines = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.splitlines()
    missing = ["needs torch, not installed"] * 2
    assert lines == [f"{[None, None] if find_spec('torch') else missing} False", str(missing)]
