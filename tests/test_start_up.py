"""A short run spends most of its time on imports, so it must not load what it does not use."""

import subprocess
import sys
from pathlib import Path

import pytest

RECIPES = Path(__file__).parents[1] / "examples/recipes"
SELDOM_USED = {
    "scipy",
    "pycrfpp.analysis",
    "pycrfpp.context",
    "pycrfpp.distributed",
    "pycrfpp.entities.finder",
    "pycrfpp.entities.page",
    "pycrfpp.formats.crfsuite",
    "pycrfpp.formats.wapiti",
    "pycrfpp.solvers.hessian",
    "pycrfpp.solvers.mistake_driven",
    "pycrfpp.solvers.newton",
    "pycrfpp.text.layouts.conllu",
    "pycrfpp.text.tokenizer",
    "pycrfpp.training.small",
}
FOR_TRAINING = {"pycrfpp.datasets", "pycrfpp.solvers", "pycrfpp.training"}


def modules_after(script):
    script += "; import sys; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def command(name, *words):
    return f"from pycrfpp.commands.{name} import main; assert main({list(map(str, words))}) == 0"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Return a model's path, and the modules that training it loaded."""
    path = tmp_path_factory.mktemp("start_up") / "model"
    words = "train", RECIPES / "template", RECIPES / "train.txt", path
    return path, modules_after(command("main", *words))


def test_training(trained):
    assert trained[1] & (SELDOM_USED | FOR_TRAINING) == FOR_TRAINING


def test_tagging_a_file(trained):
    modules = modules_after(command("crf_test", "-m", trained[0], RECIPES / "test.txt"))
    assert not modules & (SELDOM_USED | FOR_TRAINING | {"pycrfpp.text.diagnostics.signs"})


@pytest.mark.parametrize("script", ["import CRFPP", "import pycrfpp; pycrfpp.load({!r})"])
def test_opening_a_model(trained, script):
    modules = modules_after(script.format(str(trained[0])))
    assert not modules & (
        SELDOM_USED | FOR_TRAINING | {"pycrfpp.text.reader", "pycrfpp.support.schemes"}
    )
