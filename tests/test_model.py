"""Model's methods for one sequence and for many give the same answers."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from operator import itemgetter

import numpy as np
import pytest

from pycrfpp import DataError, OptionError, train
from pycrfpp.features import chunks
from tests.dicts import make_dicts
from tests.helpers import TEMPLATE, make_corpus, random_model


@pytest.fixture(scope="module", params=["template", "dicts"])
def case(request):
    if request.param == "dicts":
        sequences, labels = make_dicts(30)
        return train(None, sequences, labels), [*sequences, []]
    corpus = make_corpus(30)
    return random_model(TEMPLATE, corpus, 3), [*corpus, []]


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_TOKENS", 20)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("pinned", [False, True])
def test_many_is_one_at_a_time(case, threads, pinned):
    model, sequences = case
    allowed = [{-1: ["L1", "L2"]} if pinned and len(one) % 2 else None for one in sequences]
    many = {"allowed": allowed if pinned else None, "threads": threads}
    tagged = {by: model.tag_many(iter(sequences), by=by, **many) for by in ("path", "marginal")}
    tables, rankings = (
        model.marginals_many(sequences, **many),
        model.nbest_many(sequences, 4, **many),
    )
    for number, (one, choice) in enumerate(zip(sequences, allowed, strict=True)):
        for by in tagged:
            assert tagged[by][number] == model.tag(one, allowed=choice, by=by)
        np.testing.assert_allclose(tables[number], model.marginals(one, allowed=choice), atol=1e-6)
        ranking = model.nbest(one, 4, allowed=choice)
        assert rankings[number] == [(labels, pytest.approx(p, abs=1e-6)) for labels, p in ranking]
        assert ranking[0][0] == tagged["path"][number]
        assert not choice or all(labels[-1] != "L0" for labels, _ in ranking)


def test_an_impossible_sequence_is_named(case):
    model, sequences = case
    allowed = [{0: []} if number == 17 else None for number in range(len(sequences))]
    with pytest.raises(DataError, match="sequence 17: no labelling"):
        model.tag_many(sequences, allowed=allowed)
    with pytest.raises(DataError, match="sequence 17: no labelling"):
        model.nbest_many(sequences, 2, allowed=allowed)


def test_threads_share_a_model_that_was_pickled(case):
    model, sequences = case
    copy = pickle.loads(pickle.dumps(model))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(copy.tag, sequences * 10)) == model.tag_many(sequences) * 10


def test_wrong_arguments(case):
    model, sequences = case
    with pytest.raises(OptionError, match="n must be"):
        model.nbest(sequences[0], 0)
    with pytest.raises(OptionError, match="by must be"):
        model.tag(sequences[0], by="best")
    with pytest.raises(DataError, match="expected a list of sequences, not str"):
        model.tag_many("text")
    with pytest.raises(DataError, match="sequence 0, token 0"):
        model.tag(None)


def refilled(lists):
    buffer = []
    for items in lists:
        buffer[:] = items
        yield buffer


def grouped(lists):
    pairs = ((number, item) for number, items in enumerate(lists) for item in items)
    return ((item for _, item in group) for _, group in groupby(pairs, itemgetter(0)))


def with_one_token(lists):
    def tokens(items):
        token = {}
        for item in items:
            token.update(item)
            yield token
            token.clear()

    return map(tokens, lists)


def test_generators_that_refill_a_token_an_array_or_the_pins():
    sequences, labels = make_dicts(30)
    model = train(None, sequences, labels)
    assert model.tag_many(with_one_token(sequences)) == model.tag_many(sequences)
    pins = next(with_one_token([[{0: "L0"}, {0: "L1"}]]))
    assert [tags[0] for tags in model.tag_many(sequences[:2], allowed=pins)] == ["L0", "L1"]
    buffer, rows = np.zeros((1, 2)), np.eye(2)[:, None]
    model = train(None, list(rows), [["A"], ["B"]])
    assert model.tag_many(np.add(row, 0, out=buffer) for row in rows) == [["A"], ["B"]]


class Frame:
    """As pandas' does, it iterates over the names of its columns."""

    def __init__(self, **columns):
        self.columns = columns

    def __iter__(self):
        return iter(self.columns)

    def __array__(self, dtype=None, copy=None):
        return np.array(list(self.columns.values()), object).T


def test_a_data_frame_is_a_sequence_of_its_rows():
    model = train("words", [Frame(word=["a", "b"])], [Frame(label=["A", "B"])])
    assert model.tag(Frame(word=["a", "b"])) == ["A", "B"]
    with pytest.raises(DataError, match="needs their lengths"):
        model.tag_many(Frame(word=["a", "b"]))


@pytest.mark.parametrize("lazily", [refilled, grouped])
def test_a_generator_whose_sequences_last_only_until_the_next(lazily):
    sequences, labels = make_dicts(30)
    model = train(None, sequences, labels)
    assert model.tag_many(lazily(sequences)) == model.tag_many(sequences)
    assert train(None, lazily(sequences), lazily(labels)).training == model.training


def test_an_error_in_allowed_names_its_sequence():
    model = train("words", [[["a", "O"]]])
    with pytest.raises(DataError, match="sequence 1: allowed names position 3"):
        model.tag_many([["a"], ["b"]], allowed=[None, {3: "O"}])
    with pytest.raises(DataError, match="sequence 1 has no entry in allowed"):
        model.tag_many([["a"], ["b"]], allowed=[None])


def test_a_long_list_for_short_sequences_takes_little_memory(monkeypatch):
    monkeypatch.undo()
    model = train("words", [[["a", "A"], ["b", "B"]]])
    tracemalloc.start()
    try:
        rankings = model.nbest_many([["a"], []] * 100, 100_000, threads=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert list(map(len, rankings)) == [2, 1] * 100
    assert peak < 30e6
