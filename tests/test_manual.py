"""The examples of the manual, the docstrings and the notebooks all run."""

import ast
import doctest
import importlib
import re

import jax
import matplotlib
import pytest

from docs.build import DOCS, NOTEBOOKS, executed, reference
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
SOURCES = sorted((ROOT / "jaxinfo").rglob("*.py"))
LAYERS = [
    {"errors", "memory", "schemes", "datasets"},
    {"backend"},
    {"measures"},
    {"core"},
    {"families"},
    {"data", "runtime"},
    {"inference", "models", "report", "chaos"},
    {"plot", "estimators"},
    {"cli", "__init__", "__main__"},
]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.stem)
def test_the_examples_of_a_page_run_and_leave_jax_as_it_was(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    settings = dict(jax.config.values)
    exec(compile("\n".join(examples(page)), page.name, "exec"), {})
    assert jax.config.values == settings


def test_links_resolve_and_the_reference_is_current():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https:)([\w./-]+)[#)]", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
    assert (DOCS / "api.md").read_text("utf-8") == reference(), "run: python docs/build.py --api"


def test_docstring_examples_give_what_they_show():
    for source in (s for s in SOURCES if ">>>" in s.read_text("utf-8")):
        name = ".".join(source.relative_to(ROOT).with_suffix("").parts)
        found = doctest.testmod(
            importlib.import_module(name), optionflags=doctest.NORMALIZE_WHITESPACE
        )
        assert found.attempted and not found.failed, name


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_keeps_its_outputs(path):
    pytest.importorskip("nbclient")
    assert '"output_type"' in path.read_text("utf-8")
    outputs = [output for cell in executed(path).cells for output in cell.get("outputs", [])]
    assert any("data" in output for output in outputs)


def test_imports_point_one_way():
    level = {name: height for height, layer in enumerate(LAYERS) for name in layer}
    for source in SOURCES:
        own = level[source.relative_to(ROOT).parts[1].removesuffix(".py")]
        for node in ast.walk(ast.parse(source.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("jaxinfo."):
                assert level[node.module.split(".")[1]] <= own, (source, node.module)
