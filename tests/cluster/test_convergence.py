"""A cluster reaches the minimum on raw measurements, as local training does."""

import pytest

from pycrfpp.solvers import choice, newton
from tests.measurements import Case


@pytest.mark.parametrize("sparse", [False, True])
def test_collinear_measurements(client, sparse):
    case = Case.of(3, ["pair"], heaviest=1, c=1, l1_ratio=0, sparse=sparse, solver="auto")
    model = case.train(client=client)
    assert model.training["ending"] == "converged"
    assert case.excess(model) < 1e-3


def test_newtons_method_on_a_cluster(client, monkeypatch):
    case = Case.of(3, ["offset"], heaviest=1, c=0.1, l1_ratio=0, sparse=True, solver="auto")
    monkeypatch.setattr(
        choice, "minimise", lambda problem, *_: newton.minimise(problem, 0 * problem.layout.values)
    )
    model = case.train(client=client)
    assert model.training["ending"] == "converged"
    assert case.excess(model) < 1e-3
