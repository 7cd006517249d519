"""Run the code of the manual's pages on the example corpus, and keep its references whole."""

import doctest
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import pycrfpp
from pycrfpp import limits
from tests.helpers import command
from tools.option_tables import with_tables

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")])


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


def prose(path):
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", path.read_text(encoding="utf-8"))


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", prose(path))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.relative_to(ROOT).as_posix())
def test_links_and_source_files_exist(path):
    missing = []
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(path)):
        target = path.parent / name if name else path
        if not target.exists() or (anchor and anchor not in anchors(target)):
            missing.append(f"{name}#{anchor}")
    folders = [ROOT, ROOT / "examples", *(ROOT / "src").glob("pycrfpp/**/")]
    for name in re.findall(r"`(\w[\w/]*\.(?:py|px[di]|h|md)|[\w/]*_\w+\.pyx)`", prose(path)):
        if not any((folder / name).exists() for folder in folders):
            missing.append(name)
    assert missing == []


def test_the_page_of_limits_equals_the_constants():
    rows = re.findall(r"(?m)^\| `([A-Z_]+)` \| ([\d,e]+) \|", page("limits"))
    listed = {name: float(value.replace(",", "")) for name, value in rows}
    assert listed == {name: value for name, value in vars(limits).items() if name.isupper()}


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
