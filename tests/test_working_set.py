"""Under L1 the stochastic solver trains few rows, and still ends at the whole problem's minimum."""

import numpy as np
import pytest

import pycrfpp
from pycrfpp.solvers import lbfgs, working_set
from tests.dicts import make_dicts
from tests.helpers import TEMPLATE, make_corpus

CORPUS = make_corpus(400, labels=5, words=2000)
DICTS, LABELS = make_dicts(400, labels=5, words=2000)
VECTORS = [[token | {"v": np.array([token["signed"], 0.5])} for token in s] for s in DICTS]
CASES = {
    "template": (TEMPLATE, [CORPUS], {"l1_ratio": 1}),
    "elastic net, sparse": (TEMPLATE, [CORPUS], {"l1_ratio": 0.9, "sparse": True}),
    "B macros": (TEMPLATE + "B1:%x[0,1]", [CORPUS], {"l1_ratio": 1}),
    "no B line": ("U0:%x[0,0]\nU1:%x[1,0]", [CORPUS], {"l1_ratio": 1}),
    "heavy sequences": (TEMPLATE, [CORPUS], {"l1_ratio": 1, "weights": [20] * 10 + [1] * 390}),
    "values and vectors": (None, [VECTORS, LABELS], {"l1_ratio": 1}),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("first", [10, 200], ids=["usual", "too small at first"])
def test_the_rows_left_out_do_not_change_the_minimum(monkeypatch, tmp_path, case, first):
    template, data, options = CASES[case]
    template = template and pycrfpp.Template(template)
    best = pycrfpp.train(template, *data, solver="lbfgs", tolerance=1e-6, **options)
    restricted, sizes = working_set._restricted, []

    def counted(whole, rows):
        sizes.append(len(rows) / whole.layout.rows)
        return restricted(whole, rows)

    monkeypatch.setattr(working_set, "_restricted", counted)
    monkeypatch.setattr(working_set, "_FIRST", first)
    monkeypatch.setattr(working_set, "_PIECE", 1000)
    if first == 10:
        monkeypatch.delattr(lbfgs, "minimise")  # it may not come to the rescue
    model = pycrfpp.train(template, *data, scratch=tmp_path if first > 10 else None, **options)
    assert len(sizes) > 1
    assert model.training["objective"] == pytest.approx(best.training["objective"], rel=5e-4)


def test_a_penalty_that_leaves_no_row_a_weight():
    model = pycrfpp.train(pycrfpp.Template("U:%x[0,0]"), CORPUS, l1_ratio=1, c=1e-5)
    assert model.training["objective"] == pytest.approx(sum(map(len, CORPUS)) * np.log(5))
