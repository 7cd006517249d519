"""CRF++'s text model numbers its features in the order of their names."""

import pytest

import pycrfpp
from pycrfpp import Template
from tests.helpers import make_corpus


@pytest.mark.parametrize("options", [{}, {"cutoff": 2}, {"l1_ratio": 1}], ids=str)
def test_a_reader_that_ignores_the_ids_finds_the_right_weights(options, tmp_path):
    template = Template("U1:%x[0,0]\nU0é:%x[-1,0]\nU0z:%x[0,1]\nB1:%x[0,1]\nB")
    model = pycrfpp.train(template, make_corpus(30), threads=1, **options)
    model.save(tmp_path / "model.txt", "crfpp-text")
    *_, features, weights = (tmp_path / "model.txt").read_bytes().split(b"\n\n")
    ids, names = zip(*(line.split(b" ", 1) for line in features.splitlines()), strict=True)
    assert list(names) == sorted(names)
    parameters, count, place = model.parameters, len(model.labels), 0
    matrix, weights = parameters.weights.matrix(), list(map(float, weights.split()))
    edges = matrix[: parameters.first_state_row].reshape(-1, count * count)
    wanted = dict(zip(parameters.edges, edges, strict=True))
    wanted |= zip(parameters.states, matrix[parameters.first_state_row :], strict=True)
    for number, name in zip(ids, names, strict=True):
        assert int(number) == place
        assert weights[place : place + len(wanted[name])] == pytest.approx(wanted[name], abs=1e-12)
        place += len(wanted[name])
    assert place == len(weights)
