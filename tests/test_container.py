"""What version 2 of our format adds: the checksum of pages, compression, and extensions."""

import json
import tracemalloc
import zlib
from dataclasses import dataclass, field, fields, make_dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import pycrfpp
from pycrfpp import ModelError, formats
from pycrfpp.formats import container, native
from pycrfpp.parameters import Parameters
from pycrfpp.parameters.weights import Weights
from pycrfpp.text.strings import Strings
from tests.model_files import checksum, pack, sealed, unpack

PAGE = 65_536
SPARSE = formats.read(Path(__file__).with_name("fixtures") / "version1-sparse-constrained.crf")


def compressed(names, matrix):
    labels = tuple(b"%d" % label for label in range(matrix.shape[1]))
    names = Strings.of(names), Strings.of([])
    return Parameters(labels, None, *names, Weights.of(matrix), compressed=True)


def read(data):
    return pycrfpp.load(data).parameters


@settings(max_examples=30)
@given(st.lists(st.sampled_from([0, 1, 99, PAGE - 1, PAGE, PAGE + 1, 2 * PAGE]), max_size=5))
def test_the_checksum_is_the_documented_one_however_the_bytes_are_cut(sizes):
    data = np.random.default_rng(0).bytes(sum(sizes))
    pieces = [data[start:stop] for start, stop in pairwise(np.cumsum([0, *sizes]))]
    assert container.checksum(pieces) == checksum(data)


def test_the_checksum_sees_changed_and_exchanged_words():
    random = np.random.default_rng(0)
    words = random.integers(2**32, size=PAGE, dtype=np.uint32)
    expected = container.checksum([words.view(np.uint8)])
    for first, distance in zip(
        random.integers(PAGE // 2, size=99), [1, 8, 2**14] * 33, strict=True
    ):
        pair = [first, first + distance]
        flipped, exchanged = words.copy(), words.copy()
        flipped[pair] ^= 1 << 31
        exchanged[pair] = words[pair[::-1]]
        for damaged in (flipped, exchanged):
            assert container.checksum([damaged.view(np.uint8)]) != expected


def test_sorted_names_and_rounded_weights_take_little_room():
    names = [b"U07:feature/%06d" % number for number in range(5000)]
    matrix = np.random.default_rng(0).integers(-7, 8, (5000, 2)) / 8
    data = native.to_bytes(compressed(names, matrix))
    assert len(data) < 2 * len(names)
    _, arrays = unpack(data)
    assert_array_equal(arrays["weights.table"][arrays["weights.codes"]], matrix.reshape(-1))
    assert arrays["states.prefixes"][:2].tolist() == [0, len(names[0]) - 1]
    assert list(read(data).states) == names
    assert_array_equal(read(data).weights.matrix(), matrix)


def test_a_model_that_compresses_extremely_well_is_padded_so_that_it_opens():
    names = [b"x" * 250 + b"%06d" % number for number in range(20_000)]
    data = native.to_bytes(compressed(names, np.ones((len(names), 1))))
    assert data.endswith(bytes(100_000))
    assert list(read(data).states) == names


@pytest.mark.parametrize(
    ("name", "stated", "count", "message"),
    [
        ("permitted", 20_000_000, 20_000_000, "would unpack to"),
        ("permitted", 10, 20_000_000, "stated size"),
        ("states.prefixes", 500_000, 500_000, "would unpack to"),
    ],
)
def test_a_decompression_bomb_is_refused_before_it_takes_memory(name, stated, count, message):
    body = zlib.compress(b"\xff" * count)
    text = json.dumps({"parts": {}, "arrays": [[name, "|u1", stated, len(body)]]}).encode()
    data = sealed(text + body, len(text))
    tracemalloc.start()
    with pytest.raises(ModelError, match=message):
        read(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4_000_000


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("states.prefixes", lambda a: a + 1),
        ("states.prefixes", lambda a: a * 50),
        ("states.prefixes", lambda a: a[:1]),
        ("states.prefixes", lambda a: a.astype("<i2") - 9),
        ("weights.codes", lambda a: a + 1),
        ("weights.codes", lambda a: -a.astype("|i1")),
        ("weights.table", lambda a: a.astype("<f8")),
    ],
)
def test_prefixes_and_codes_that_lie_under_a_right_checksum(name, change):
    names = [b"ab%d" % number for number in range(9)]
    header, arrays = unpack(native.to_bytes(compressed(names, np.eye(9))))
    del header["arrays"]
    assert list(read(pack(header, arrays)).states) == names
    with pytest.raises(ModelError, match="malformed"):
        read(pack(header, arrays | {name: change(arrays[name])}))


@dataclass
class Glossary:
    stored: dict

    def contents(self):
        return self.stored

    @classmethod
    def from_contents(cls, contents):
        return cls(contents)


@pytest.mark.parametrize("compress", [False, True])
def test_a_part_is_kept_by_a_reader_that_knows_it_and_refused_by_others(compress, monkeypatch):
    extra = [("glossary", object, field(default=None))]
    later = make_dataclass("Later", extra, bases=(Parameters,), frozen=True, eq=False)
    stored = {"words": Strings.of([b"ab", b"ac"]), "numbers": np.array([-1, 7]), "case": "lower"}
    old = {each.name: getattr(SPARSE, each.name) for each in fields(SPARSE)}
    with monkeypatch.context() as patch:
        patch.setitem(native.EXTENSIONS, "glossary", f"{__name__}:Glossary")
        patch.setattr(native, "Parameters", later)
        data = native.to_bytes(
            replace(later(**old), glossary=Glossary(stored), compressed=compress)
        )
        found = read(data).glossary.stored
    assert (list(found["words"]), list(found["numbers"])) == ([b"ab", b"ac"], [-1, 7])
    assert found["case"] == "lower"
    with pytest.raises(
        ModelError, match="an extension, 'glossary', that only a later release can read"
    ):
        read(data)


def test_an_unknown_array_is_refused():
    header, arrays = unpack(native.to_bytes(SPARSE))
    del header["arrays"]
    with pytest.raises(ModelError, match="unknown array 'offsets'"):
        read(pack(header, arrays | {"offsets": np.zeros(1)}))
