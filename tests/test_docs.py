"""The manual's examples run, its links lead somewhere, and imports point one way."""

import ast
import re
import runpy
import shlex
from contextlib import chdir
from pathlib import Path

import pytest
from click.testing import CliRunner

import jaxfusion._cli
import jaxrecal._cli
from jaxrecal._analyses.configure import configure

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = {"jaxrecal": jaxrecal._cli.main, "jaxfusion": jaxfusion._cli.main}
BLOCK = re.compile(r"(?P<before>[^\n]*)\n+```(?P<language>\w+)\n(?P<code>.*?)```", re.DOTALL)
EACH_PAGE = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One folder for all pages, since workers are kept only while it stays the same."""
    with chdir(tmp_path_factory.mktemp("manual")):
        yield


def run_command(line):
    program, *arguments = shlex.split(line, comments=True)
    result = CliRunner().invoke(COMMANDS[program], arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.mark.filterwarnings(r"ignore:\s*ArviZ is undergoing:FutureWarning")
@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if re.search("```(python|sh)", p.read_text())],
    ids=lambda page: page.name,
)
def test_examples_run(page, folder):
    namespace = {"__name__": "__main__"}
    for block in BLOCK.finditer(page.read_text()):
        if block["before"].startswith("<!-- not run:"):
            continue
        if saved := re.search(r"`([\w.]+\.(?:py|toml))`:$", block["before"]):
            Path(saved[1]).write_text(block["code"])
        if block["language"] == "python":
            exec(compile(block["code"], page.name, "exec"), namespace)
        elif block["language"] == "sh":
            for line in block["code"].splitlines():
                run_command(line)
        elif block["language"] == "toml" and not saved:
            Path("options.toml").write_text(block["code"])
            assert configure("causal-specific", (), options="options.toml")


@EACH_PAGE
def test_long_running_commands_parse_and_links_resolve(page):
    text = page.read_text()
    for line in re.findall(
        r"^    (jax(?:recal|fusion) [a-z].*)$", text.replace("\\\n", ""), re.MULTILINE
    ):
        program, name, *arguments = shlex.split(line, comments=True)
        assert COMMANDS[program].commands[name].make_context(name, arguments).params
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target


def test_the_api_reference_is_current():
    page = runpy.run_path(ROOT / "docs" / "make_api.py")["page"]()
    assert page == (ROOT / "docs" / "api.md").read_text(encoding="utf-8"), "run `make docs`"


@pytest.mark.parametrize("package", ["jaxrecal", "jaxfusion", "_multisensory"])
def test_imports_point_one_way(package):
    order = re.search(rf"{package}: +(_.*)", (ROOT / "docs" / "architecture.md").read_text())
    layers = order[1].split(" -> ") if order else []
    for file in (ROOT / package).rglob("*.py"):
        own = file.relative_to(ROOT / package).parts[0].removesuffix(".py")
        later = layers[layers.index(own) + 1 :] if own in layers else []
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom):
                top, layer, *_ = f"{node.module}.".split(".")
                assert top == package or top not in COMMANDS, file
                assert top != package or layer not in later, file
