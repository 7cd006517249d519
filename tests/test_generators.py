"""A generator may refill anything that it has yielded, and the results stay the same."""

from collections import OrderedDict, deque
from itertools import tee

import numpy as np
import pytest

import pycrfpp
from pycrfpp import DataError, train
from pycrfpp.features import chunks

LENGTH = 4
BITS = np.random.default_rng(0).integers(2, size=(40, LENGTH))
LABELS = BITS.astype(str).tolist()


def fill_dict(token, bit):
    token["w"] = f"w{bit}"
    return token


def fill_list(token, bit):
    token.clear()
    (token.add if isinstance(token, set) else token.append)(f"w{bit}")
    return token


def fill_array(array, bit):
    array[...] = 2 * bit - 1
    return array


# How to make an empty buffer for a token, and how to fill it and return the token.
TOKENS = {
    "dict": (dict, fill_dict),
    "subclass of dict": (OrderedDict, fill_dict),
    "list": (list, fill_list),
    "set": (set, fill_list),
    "deque": (deque, fill_list),
    "row": (lambda: np.zeros(2), fill_array),
    "vector in a dict": (lambda: np.zeros(2), lambda *both: {"v": fill_array(*both)}),
    "number in an array": (lambda: np.zeros(()), lambda *both: {"v": fill_array(*both)}),
    "dict in a dict": (dict, lambda *both: {"a": {"b": fill_dict(*both)}}),
    "list in a dict": (list, lambda *both: {"a": fill_list(*both)}),
    "keys of a dict": (dict, lambda d, bit: d.clear() or d.update({f"w{bit}": 1}) or d.keys()),
}


@pytest.fixture(autouse=True)
def many_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_TOKENS", 8 * LENGTH)


def refilling(new, fill, container):
    buffers = [new() for _ in range(LENGTH)]
    for bits in BITS:
        yield container(list(map(fill, buffers, bits)))


def in_objects(tokens):
    return np.fromiter(tokens, object)


def list_of_generators(new, fill):
    buffer = new()
    return [(fill(buffer, bit) for bit in bits) for bits in BITS]


@pytest.mark.parametrize("kind", TOKENS)
@pytest.mark.parametrize("container", [list, tuple, in_objects, None])
def test_refilled_tokens(kind, container):
    new, fill = TOKENS[kind]

    def lazy():
        return refilling(new, fill, container) if container else list_of_generators(new, fill)

    fresh = [[fill(new(), bit) for bit in bits] for bits in BITS]
    options = {"dev_labels": LABELS, "threads": 2, "max_iterations": 5, "warn_at_limit": False}
    model = train(None, fresh, LABELS, dev=fresh, **options)
    assert train(None, lazy(), LABELS, dev=lazy(), **options).training == model.training
    assert model.tag_many(lazy(), threads=2) == LABELS
    assert model.tag(next(iter(lazy()))) == LABELS[0]
    assert pycrfpp.evaluate(model, lazy(), LABELS, threads=2).token_accuracy == 1


def test_refilled_rows_of_columns():
    def fill(row, bit):
        row[:] = f"w{bit}", str(bit)
        return row

    model = train("words", refilling(list, fill, list), threads=2)
    assert model.tag_many(refilling(list, fill, tuple), threads=2) == LABELS


def test_refilled_sparse_matrices():
    matrix = pytest.importorskip("scipy.sparse").csr_matrix(np.ones((LENGTH, 1)))
    model = train(None, (fill_array(matrix.data, b) is None or matrix for b in BITS), LABELS)
    assert model.tag_many(list(2.0 * BITS[:, :, None] - 1)) == LABELS


def test_one_generator_refills_the_sequences_and_their_labels():
    def pairs():
        labels = []
        for sequence, labels[:] in zip(refilling(dict, fill_dict, list), LABELS, strict=True):
            yield sequence, labels

    first, second = tee(pairs())
    model = train(None, (x for x, _ in first), (y for _, y in second))
    assert model.tag_many(refilling(dict, fill_dict, list)) == LABELS


def test_a_list_that_holds_itself():
    loop = []
    loop += [loop, loop]
    with pytest.raises(DataError, match="nested more than"):
        train(None, iter([loop]), [["A", "B"]])


def test_a_generator_that_reaches_its_tokens_only_through_their_list():
    def sequences():
        tokens = [{"a": {}} for _ in range(LENGTH)]
        for bits in BITS:
            for place, bit in enumerate(bits):
                tokens[place]["a"]["w"] = str(bit)
            yield tokens

    assert train(None, sequences(), LABELS).tag_many(sequences()) == LABELS
