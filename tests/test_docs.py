"""The manual's examples run, its links lead somewhere, and imports point one way."""

import ast
import re
import runpy
import shlex
from contextlib import chdir
from importlib.util import resolve_name
from pathlib import Path

import pytest
from click.testing import CliRunner
from distributed import LocalCluster

import jaxfusion._cli
import jaxrecal._cli
from jaxrecal._analyses.configure import configure

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = {"jaxrecal": jaxrecal._cli.main, "jaxfusion": jaxfusion._cli.main}
BLOCK = re.compile(r"(?P<before>[^\n]*)\n+```(?P<language>\w+)\n(?P<code>.*?)```", re.DOTALL)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One folder for all pages, since workers are kept only while it stays the same."""
    with chdir(tmp_path_factory.mktemp("manual")):
        yield


def run_command(line, *, may_be_outside=False):
    program, *arguments = shlex.split(line, comments=True)
    result = CliRunner().invoke(COMMANDS[program], arguments, catch_exceptions=False)
    expected = 3 if may_be_outside and "outside_prior (" in result.output else 0
    assert result.exit_code == expected, result.output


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


def long_commands(page):
    """Indented commands take minutes, unlike those in fenced blocks."""
    text = page.read_text().replace("\\\n", "")
    return re.findall(r"^    (jax(?:recal|fusion) [a-z].*)$", text, re.MULTILINE)


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(long_commands, PAGES)), ids=lambda page: page.name)
def test_long_commands_run(page, tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "n_workers": 1}
    with chdir(tmp_path), LocalCluster(**options) as cluster:
        run_command("jaxrecal simulate --out trials.csv")
        for line in long_commands(page):
            # Drawn from one model's prior, a participant may lie outside another's: status 3.
            addressed = line.replace("tcp://HOST:8786", cluster.scheduler_address)
            run_command(addressed, may_be_outside=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_long_commands_parse_and_links_resolve(page):
    for line in long_commands(page):
        program, name, *arguments = shlex.split(line, comments=True)
        assert COMMANDS[program].commands[name].make_context(name, arguments).params
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_the_api_reference_is_current():
    page = runpy.run_path(ROOT / "docs" / "make_api.py")["page"]()
    assert page == (ROOT / "docs" / "api.md").read_text(encoding="utf-8"), "run `make docs`"


def imported_by(file):
    home = ".".join(file.relative_to(ROOT).parent.parts)
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), home)
            yield from (f"{source}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("package", ["jaxrecal", "jaxfusion", "_inference", "_multisensory"])
def test_imports_point_one_way(package):
    order = re.search(rf"{package}: +(_.*)", (ROOT / "docs" / "architecture.md").read_text())
    layers = order[1].split(" -> ") if order else []
    for file in (ROOT / package).rglob("*.py"):
        own = file.relative_to(ROOT / package).parts[0].removesuffix(".py")
        later = layers[layers.index(own) + 1 :] if own in layers else []
        for name in imported_by(file):
            top, layer, *_ = f"{name}.".split(".")
            assert top == package or top not in COMMANDS, file
            assert (package, top) != ("_multisensory", "_inference"), file
            assert top != package or layer not in later, file
