"""The import arrows and the layers of docs/architecture.md, and a light core."""

import ast
import re
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

from pickorder.errors import MissingExtraError, require

ROOT = Path(__file__).parents[1]
PACKAGES = {path.parent.name: path.parent for path in ROOT.glob("[!.]*/pickorder*/__init__.py")}
CORE = PACKAGES["pickorder"]
CORE_LIBRARIES = {"pickorder", "numpy", "scipy", "pluggy", "PIL", "onnxruntime", "click", "yaml"}
CORE_FILES = [path for path in CORE.rglob("*.py") if path.parent.name != "nn"]


def statements(node):
    """All that can run, which leaves out what only the type checker reads."""
    for child in ast.iter_child_nodes(node):
        if not (isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"):
            yield child
            yield from statements(child)


def imports(path, among=ast.walk):
    """The dotted names that a file imports, each as a list of its parts."""
    for node in among(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = ".".join(path.relative_to(ROOT).parts[1:-1])
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from ([*module.split("."), alias.name] for alias in node.names)


def core_module(path):
    return path.relative_to(CORE).parts[0].removesuffix(".py")


def layers():
    """{module: its row} in the page's table of the core."""
    section = (ROOT / "docs/architecture.md").read_text(encoding="utf-8").split("## The core")[1].split("\n## ")[0]
    rows = [line.split("|")[2] for line in section.splitlines() if line.startswith("|")]
    return {name: number for number, row in enumerate(rows) for name in re.findall(r"`(\w+)/?`", row)}


def test_there_are_four_packages():
    assert set(PACKAGES) == {"pickorder", "pickorder_lab", "pickorder_planners", "pickorder_hardware"}


@pytest.mark.parametrize("package", sorted(PACKAGES))
def test_a_package_imports_only_itself_and_the_core(package):
    wrong = {
        (path.relative_to(ROOT).as_posix(), name)
        for path in PACKAGES[package].rglob("*.py")
        for name, *_ in imports(path)
        if name in PACKAGES and name not in (package, "pickorder")
    }
    # The simulated cell runs the real pick motion and emulator, through this one module.
    assert not wrong - {("src/pickorder_lab/cell/rig.py", "pickorder_hardware")}


def test_the_architecture_page_lists_every_module_of_the_core():
    assert set(layers()) == {core_module(path) for path in CORE.rglob("*.py")} - {"__init__"}


def test_no_module_of_the_core_imports_a_later_layer():
    layer = layers()
    wrong = {
        (core_module(path), name[1])
        for path in CORE.rglob("*.py")
        for name in imports(path, statements)
        if name[0] == "pickorder" and name[1:] and layer.get(name[1], 0) > layer.get(core_module(path), len(layer))
    }
    assert not wrong


def test_core_modules_load_on_the_plain_install():
    wrong = {
        (path.name, *name)
        for path in CORE_FILES
        for name in imports(path, lambda module: module.body)
        if name[0] not in CORE_LIBRARIES | sys.stdlib_module_names or name[:2] == ["pickorder", "nn"]
    }
    assert not wrong


def test_importing_the_core_loads_nothing_heavy():
    code = "import sys, pickorder.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    heavy = {"torch", "scipy.ndimage", "scipy.sparse", "scipy.spatial", "onnxruntime", "cv2", "open3d"}
    assert not {*heavy, *PACKAGES.keys() - {"pickorder"}} & {*loaded}


def test_a_missing_extra_names_its_install_command():
    with pytest.raises(MissingExtraError, match=r'pip install "pickorder\[sim\]"'):
        require("a_library_that_is_not_installed", "sim")


@pytest.mark.parametrize(
    ("start", "extra"),
    [
        ("run_module('pickorder_hardware', run_name='__main__')", "hardware"),
        ("run_path('examples/ur_bin_picking.py', run_name='__main__')", "sim,hardware"),
    ],
)
def test_a_command_without_its_extra_says_so_in_one_line(start, extra):
    code = f"import runpy, sys; sys.modules['pydantic'] = None; runpy.{start}"
    command = [sys.executable, "-c", code, "--simulate"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 1 and re.fullmatch(rf'Error: .* pip install "pickorder\[{extra}\]"\n', result.stderr)
