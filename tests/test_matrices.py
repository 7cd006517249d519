"""Vectors, dense arrays and sparse matrices all mean the same as dict entries."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from pycrfpp import DataError, ModelError, Stacked, load, merge, train
from pycrfpp.features.items import item_batch
from tests.dicts import weights_by_name

LENGTHS = [5, 0, 1, 9, 12, 3] * 8


def make_matrix(lengths=LENGTHS, dimensions=12, labels=3):
    generator = np.random.default_rng(0)
    rows = generator.normal(size=(sum(lengths), dimensions)).astype(np.float32)
    rows[generator.random(rows.shape) < 0.4] = 0
    scores = rows @ generator.normal(size=(dimensions, labels))
    chosen = (scores + generator.gumbel(size=scores.shape)).argmax(axis=1)
    return rows, Stacked([f"L{label}" for label in chosen], lengths)


ROWS, LABELS = make_matrix()
ENTRIES = [[{str(j): x for j, x in enumerate(row)} for row in s] for s in Stacked(ROWS, LENGTHS)]
FORMS = {
    "dense": Stacked(ROWS, LENGTHS),
    "float64, by columns": Stacked(np.asfortranarray(ROWS, np.float64), np.array(LENGTHS)),
    "an array each": list(Stacked(ROWS, LENGTHS)),
    "csr_matrix": Stacked(sparse.csr_matrix(ROWS), LENGTHS),
    "coo_array": Stacked(sparse.coo_array(ROWS), LENGTHS),
    "a sparse matrix each": [sparse.csc_array(rows) for rows in Stacked(ROWS, LENGTHS)],
    "flat dicts": Stacked([token for tokens in ENTRIES for token in tokens], LENGTHS),
}


@pytest.fixture(scope="module")
def by_entries():
    return train(None, ENTRIES, LABELS, tolerance=1e-6)


@pytest.mark.parametrize("form", FORMS)
def test_training_finds_the_same_optimum(by_entries, form):
    model = train(None, FORMS[form], LABELS, tolerance=1e-6)
    assert model.training["objective"] == pytest.approx(by_entries.training["objective"], rel=1e-5)
    found, wanted = weights_by_name(model), weights_by_name(by_entries)
    assert found.keys() == wanted.keys()
    for name in wanted:
        np.testing.assert_allclose(found[name], wanted[name], atol=0.02)


@pytest.mark.parametrize("form", FORMS)
def test_tagging_gives_the_same_answers(by_entries, form):
    model, data = by_entries, FORMS[form]
    assert model.tag_many(data) == [model.tag(one) for one in data] == model.tag_many(ENTRIES)
    for found, wanted in zip(
        model.marginals_many(data), model.marginals_many(ENTRIES), strict=True
    ):
        np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_data_of_several_chunks(by_entries):
    lengths = [700, 0, 9000, 1, 8000, 30]
    rows, _ = make_matrix(lengths)
    wanted = [by_entries.tag(one) for one in Stacked(rows, lengths)]
    for matrix in (rows, sparse.csr_array(rows)):
        assert by_entries.tag_many(Stacked(matrix, lengths), threads=2) == wanted


def test_arrays_in_dicts_are_one_dense_block():
    sequence = [
        {"w": "a", "v": np.array([1, 2]), "n": {"u": np.array([0.5])}},
        {"v": np.ones(2, bool)},
    ]
    batch = item_batch([sequence], None)
    assert list(batch.vector_names) == [b"v:0", b"v:1", b"n:u:0"]
    assert batch.vectors.tolist() == [[1, 2, 0.5], [1, 1, 0]]
    assert len(batch.states.keys) == 1


@pytest.mark.parametrize("options", [{}, {"sparse": True, "pair_cutoff": 0}, {"l1_ratio": 0.5}])
def test_vectors_beside_other_features(options):
    def tokens(wrap):
        return [[{"sign": str(row[0] > 0), "v": wrap(row)} for row in s] for s in FORMS["dense"]]

    as_entries = tokens(lambda row: {str(j): x for j, x in enumerate(row)})
    wanted = train(None, as_entries, LABELS, **{**options, "pair_cutoff": None})
    model = train(None, tokens(np.asarray), LABELS, **options)
    assert model.training["objective"] == pytest.approx(wanted.training["objective"], rel=1e-3)
    assert model.tag_many(tokens(np.asarray)) == model.tag_many(as_entries)


@pytest.mark.parametrize(("scale", "shift"), [(0.01, 0), (30, 0), (1, 5)])
def test_default_training_converges_on_badly_scaled_vectors(scale, shift):
    lengths = [10] * 100
    rows, labels = make_matrix(lengths, dimensions=50, labels=5)
    data = Stacked(rows * np.geomspace(scale / 10, scale, 50) + shift, lengths)
    record = train(None, data, labels).training
    best = train(None, data, labels, solver="lbfgs", tolerance=1e-7).training["objective"]
    assert record["ending"] == "converged"
    assert record["objective"] <= 1.001 * best


@pytest.mark.memory
def test_a_very_wide_sparse_matrix_costs_only_its_entries():
    matrix = sparse.csr_array(([1, 1], [0, 2**40], [0, 1, 2]), shape=(2, 2**41))
    train(None, [[["warm"], ["up"]]], [["A", "B"]])
    tracemalloc.start()
    try:
        model = train(None, [matrix], [["A", "B"]])
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
    assert list(model.parameters.states) == [b"0", b"%d" % 2**40]
    assert model.tag(matrix) == ["A", "B"]


def test_the_input_is_left_as_it_was():
    matrix, rows = sparse.csr_array(ROWS), ROWS.copy()
    matrix.data[::3] = 0
    before = matrix.copy()
    for data in (matrix, rows):
        train(None, Stacked(data, LENGTHS), LABELS)
    assert np.array_equal(rows, ROWS)
    for part in ("data", "indices", "indptr"):
        assert np.array_equal(getattr(matrix, part), getattr(before, part))


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_a_bad_value_is_placed(by_entries, kind):
    rows = ROWS.copy()
    rows[8, 7] = np.inf
    with pytest.raises(DataError, match="sequence 3, token 2, column 7: inf is not a number"):
        by_entries.tag_many(Stacked(kind(rows), LENGTHS))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Stacked(ROWS, [3]), "add up to 3, but there are 240 rows"),
        (lambda: Stacked(ROWS, [241, -1]), "not negative"),
        (lambda: Stacked(ROWS, [239.5, 0.5]), "whole numbers"),
        (lambda: Stacked(ROWS[:, 0], LENGTHS), r"wanted a matrix .* shape \(240,\)"),
        (lambda: Stacked(ROWS * 1j, LENGTHS), "wanted a matrix of real numbers"),
        (lambda: sparse.csr_array(ROWS), "needs their lengths"),
        (lambda: ROWS, "needs their lengths"),
        (lambda: [sparse.eye(2), sparse.eye(3)], "sequence 1: wanted a sparse matrix with 2 col"),
    ],
)
def test_shapes_that_make_no_sense(by_entries, make, message):
    with pytest.raises(DataError, match=message):
        by_entries.tag_many(make())


def test_a_model_refuses_vectors_of_another_size(tmp_path):
    in_dicts = [[{"v": row} for row in rows] for rows in FORMS["dense"]]
    train(None, in_dicts, LABELS, l1_ratio=1).save(tmp_path / "model")
    for size in (11, 13):
        with pytest.raises(DataError, match="token 0, key 'v': wanted a vector of 12 "):
            load(tmp_path / "model").tag([{"v": np.ones(size)}])
    model = train(None, FORMS["csr_matrix"], LABELS)
    for data in ([np.ones((2, 13))], [sparse.eye(11)], Stacked(np.ones((2, 11)), [2])):
        with pytest.raises(DataError, match=r"wanted (a vector of )?12 "):
            model.tag_many(data)
    for size in (2, 3):  # a key that the model does not know is ignored, like any other feature
        assert len(model.tag([{"other": np.ones(size)}])) == 1


def test_stacked_is_a_sequence():
    stacked, wanted = Stacked("abcdef", [1, 0, 2, 3]), ["a", "", "bc", "def"]
    assert [stacked[i] for i in range(-4, 4)] == wanted * 2
    for part in (slice(1, 3), slice(2, None), slice(3, 1), slice(None, None, -2)):
        assert list(stacked[part]) == wanted[part]


def test_a_merged_model_holds_to_the_size_of_its_vectors():
    narrow, wide = (train(None, [np.eye(2, width)], [["A", "B"]]) for width in (2, 3))
    with pytest.raises(DataError, match="wanted a vector of 3"):
        merge([wide, wide]).tag(np.eye(2))
    with pytest.raises(ModelError, match="have 2 numbers in some of the data, and 3"):
        merge([narrow, wide])
