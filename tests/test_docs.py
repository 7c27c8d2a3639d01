"""The README and every page of the manual: their Python runs, their commands parse, and their links resolve.

A page's snippets run in order, on the names in `doc_prelude.py`. One that cannot run here has
`<!-- not run: WHY -->` on the line before it, or asks for "cuda", and is only compiled.
"""

import importlib
import re
import shlex
import shutil
import textwrap
from pathlib import Path

import click
import doc_prelude
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(
    r"^(?P<mark> *<!-- not run: .+ -->\n)? *```(?P<language>\w*)\n(?P<code>(?s:.*?))^ *```$", re.MULTILINE
)


def blocks(page, *languages):
    """(code, whether to run it). Blank lines put each line at its number in the page, for tracebacks."""
    text = page.read_text(encoding="utf-8")
    for block in FENCE.finditer(text):
        if block["language"] in languages:
            code = "\n" * text.count("\n", 0, block.start("code")) + textwrap.dedent(block["code"])
            yield code, not block["mark"] and '"cuda"' not in code


def each_page(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("files"))
        doc_prelude.write_files()
    return folder


@each_page([page for page in PAGES if any(blocks(page, "python", "py"))])
def test_the_snippets_run(page, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    names = dict(vars(doc_prelude))
    for code, runs in blocks(page, "python", "py"):
        compiled = compile(code, page, "exec")
        if runs:
            exec(compiled, names)  # noqa: S102


@each_page([page for page in PAGES if any(blocks(page, "sh"))])
def test_the_commands_and_their_options_exist(page):
    text = "".join(code for code, _ in blocks(page, "sh")).replace("\\\n", " ")
    for line in re.findall(r"^pickorder(?:-lab|-hardware)? [^|>;&\n]*", text, re.MULTILINE):
        program, *words = shlex.split(line, comments=True)
        command = importlib.import_module(f"{program.replace('-', '_')}.cli").main
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
            command = command.get_command(click.Context(command), words.pop(0))
            assert command, line
        known = {"--help", *(name for option in command.params for name in (*option.opts, *option.secondary_opts))}
        assert {word.split("=")[0] for word in words if word.startswith("--")} <= known, line


@each_page(PAGES)
def test_the_links_resolve(page):
    prose = FENCE.sub("", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings], path


def test_the_runner_finds_snippets_and_their_marks(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\na\n```\n```sh\nb\n```\n<!-- not run: why -->\n```python\nc\n```\n")
    assert list(blocks(page, "python")) == [("\na\n", True), ("\n" * 8 + "c\n", False)]
