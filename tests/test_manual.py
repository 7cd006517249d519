"""Run the code of the manual's pages on the example corpus, and keep its references whole."""

import doctest
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import pycrfpp
from tests.helpers import command
from tools.option_tables import with_tables

ROOT = Path(__file__).parent.parent


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")


@pytest.mark.skipif(os.name != "posix", reason="the examples are for a POSIX shell")
@pytest.mark.parametrize("name", ["tutorial", "training", "tagging", "evaluation"])
def test_the_code_of_a_page_runs(name, tmp_path, monkeypatch):
    if "--plot" in page(name):
        pytest.importorskip("matplotlib")
    monkeypatch.chdir(shutil.copytree(ROOT / "examples" / "recipes", tmp_path / "recipes"))
    monkeypatch.setenv("PATH", str(command("pycrfpp").parent), prepend=os.pathsep)
    blocks = re.findall(r"^```(sh|pycon)\n(.*?)^```$", page(name), re.MULTILINE | re.DOTALL)
    assert {kind for kind, _ in blocks} == {"sh", "pycon"}
    names = {}
    for kind, code in blocks:
        if kind == "sh":
            subprocess.run(["bash", "-eo", "pipefail", "-c", code], check=True, timeout=600)
        else:
            examples = doctest.DocTestParser().get_doctest(code, names, name, None, 0)
            assert not doctest.DocTestRunner(verbose=False).run(examples, clear_globs=False).failed
            names = examples.globs


def test_the_reference_has_every_public_name():
    members = {name for name in vars(pycrfpp.Model) if not name.startswith("_")}
    named = set(re.findall(r"[`.](\w+)", page("api")))
    assert {*pycrfpp.__all__, *members} - named == set()
    assert all(hasattr(pycrfpp, name) for name in pycrfpp.__all__)


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "docs").glob("*.md")))
def test_the_tables_of_options_equal_their_declarations(name):
    assert page(name) == with_tables(page(name)), "run: python tools/option_tables.py"


def test_a_table_of_options_is_made_from_the_declarations():
    empty = "<!-- options: pycrfpp.training.options.Options cutoff -->\n<!-- end -->"
    assert "\n| `cutoff`, `-f` | 1 | keep " in with_tables(empty)
