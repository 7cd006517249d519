"""Our own model format, as docs/model-format.md defines it."""

import json
import os
import pickle
import struct
import threading
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import pycrfpp
from pycrfpp import FileError, Model, ModelError, OptionError, formats
from pycrfpp.formats import container, native
from pycrfpp.parameters import Parameters
from pycrfpp.parameters.weights import Weights
from pycrfpp.text.strings import Strings
from tests.model_files import pack, unpack

FIXTURES = Path(__file__).with_name("fixtures")
MODELS = sorted(FIXTURES.glob("*.crf"))
DENSE, SPARSE = FIXTURES / "version1-dense.crf", FIXTURES / "version1-sparse-constrained.crf"
each_model = pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)


def parse(data):
    return Model(formats.parse(memoryview(data), "model"))


def test_each_format_version_has_a_fixture():
    versions = {path.read_bytes()[8] for path in MODELS}
    assert versions == set(range(1, container.VERSION + 1))


@each_model
def test_files_of_every_release_still_give_their_answers(path, kernel):
    model = pycrfpp.load(path)
    for case in map(json.loads, path.with_suffix(".jsonl").read_text().splitlines()):
        probability = pytest.approx(case["probability"], abs=1e-5)
        assert model.nbest(case["tokens"], 1) == [(case["labels"], probability)]


@each_model
def test_loading_pickling_and_saving_lose_nothing(path, tmp_path):
    pickle.loads(pickle.dumps(pycrfpp.load(path))).save(tmp_path / "copy")
    (header, arrays), (old_header, old) = (
        unpack(p.read_bytes()) for p in (tmp_path / "copy", path)
    )
    assert {name: a.tobytes() for name, a in arrays.items()} == {
        name: a.tobytes() for name, a in old.items()
    }
    assert all(header[key] == old_header[key] for key in ("encoding", "training"))


@pytest.mark.parametrize("path", [p for p in MODELS if "compressed" not in p.stem], ids=str)
def test_the_layout_is_the_documented_one(path):
    header, arrays = unpack(path.read_bytes())
    assert pack(header, arrays) == path.read_bytes()
    model = pycrfpp.load(path)
    assert arrays["labels.text"].tobytes().decode() == "".join(model.labels)
    assert arrays["labels.lengths"].tolist() == list(map(len, model.labels))
    assert_array_equal(arrays["weights.values"], model.parameters.weights.values)
    assert header["training"] == model.training
    assert model.training["options"]["c"] == 10


@given(
    labels=st.lists(st.binary(max_size=4), min_size=1, max_size=4, unique=True),
    states=st.lists(st.binary(max_size=4), max_size=5, unique=True),
    longest=st.sampled_from([255, 256, 65_535, 65_536]),
    sparse=st.booleans(),
    compressed=st.booleans(),
)
def test_any_bytes_are_kept(tmp_path_factory, labels, states, longest, sparse, compressed):
    states = [*states, b"x" * longest]
    matrix = np.random.default_rng(0).integers(-1, 2, (len(states), len(labels))) / 3
    weights = Weights.of(matrix).without_zeros() if sparse else Weights.of(matrix)
    path = tmp_path_factory.getbasetemp() / "any-bytes"
    parameters = Parameters(tuple(labels), None, Strings.of(states), Strings.of([]), weights)
    Model(replace(parameters, compressed=compressed)).save(path)
    loaded = formats.read(path)
    assert loaded.compressed == compressed
    assert (list(loaded.labels), list(loaded.states), len(loaded.edges)) == (labels, states, 0)
    assert (loaded.weights.columns is not None) == sparse
    assert_array_equal(loaded.weights.matrix(), matrix.astype(np.float32))


def test_weights_are_mapped_and_not_copied(tmp_path):
    states = Strings.of(b"%d" % number for number in range(4000))
    weights = Weights.of(np.ones((4000, 500)))
    Model(Parameters(tuple(states)[:500], None, states, Strings.of([]), weights)).save(
        tmp_path / "model"
    )
    tracemalloc.start()
    values = pycrfpp.load(tmp_path / "model", mmap=True).parameters.weights.values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 10
    assert values.ctypes.data % 64 == 0
    assert not values.flags.writeable


@pytest.mark.parametrize("form", ["version 1", "plain", "compressed"])
def test_every_truncation_and_every_flipped_byte_is_refused(form):
    data = SPARSE.read_bytes()
    if form != "version 1":
        data = native.to_bytes(replace(formats.read(SPARSE), compressed=form == "compressed"))
    for at in range(len(data)):
        flipped = data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :]
        for damaged in (data[:at], flipped):
            with pytest.raises(ModelError, match=r"^model: "):
                parse(damaged)


def test_changed_line_ends_are_reported_as_damage():
    with pytest.raises(ModelError, match="damaged"):
        parse(DENSE.read_bytes().replace(b"\r\n", b"\n"))


def test_a_later_version_is_named():
    data = DENSE.read_bytes()
    with pytest.raises(ModelError, match="format version 99, and this release reads 1 to 2"):
        parse(data[:8] + struct.pack("<I", 99) + data[12:])


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("labels.lengths", lambda a: a + 1, "labels do not add up"),
        ("labels.text", np.zeros_like, "one is repeated"),
        ("states.text", lambda a: a[:-1], "states do not add up"),
        ("template.text", lambda a: a[::-1].copy(), "template line"),
        ("weights.values", lambda a: a * np.nan, "not a number"),
        ("weights.values", lambda a: a * 1e20, "not a number"),
        ("weights.values", lambda a: a.astype("<f8"), "malformed"),
        ("weights.values", lambda a: a[:-1], "do not add up"),
        ("weights.lengths", lambda a: a.astype("<u4") << 24, "do not add up"),
        ("weights.lengths", lambda a: np.append(a, a[:1] * 0), "does not fit"),
        ("weights.columns", lambda a: a + 1, "out of range"),
        ("weights.columns", np.zeros_like, "out of order"),
        ("weights.columns", None, "whole rows"),
        ("permitted", lambda a: a[:-9], "constraints do not fit"),
        ("edges.text", None, "malformed"),
    ],
)
def test_arrays_that_lie_under_a_right_checksum(name, change, message):
    header, arrays = unpack(SPARSE.read_bytes())
    del header["arrays"]
    array = arrays.pop(name)
    arrays |= {name: change(array)} if change else {}
    with pytest.raises(ModelError, match=message):
        parse(pack(header, arrays))


@pytest.mark.parametrize(
    "change",
    [
        *({"arrays": [["labels.text", "|u1", count]]} for count in (-1, 2**40, 2**70, 1.5, "1")),
        {"arrays": [["labels.text", "|O", 1]]},
        {"arrays": [["code", "|u1", 1]]},
        {"arrays": None},
        {"encoding": "hex"},
        {"encoding": 8},
        {"training": "none"},
    ],
)
def test_headers_that_lie_under_a_right_checksum(change):
    header, arrays = unpack(DENSE.read_bytes())
    with pytest.raises(ModelError, match="malformed"):
        parse(pack(header | change, arrays))


def test_two_features_with_one_name_are_refused():
    parameters = formats.read(DENSE)
    twins = Strings.of([b"U0:a"] * len(parameters.states))
    with pytest.raises(ModelError, match="same name"):
        Model(replace(parameters, states=twins)).tag(["a"])


@pytest.mark.parametrize("name", ["pycrfpp", "crfpp", "crfpp-text", "wapiti"])
def test_the_format_is_told_by_content(name, tmp_path):
    model, tokens = pycrfpp.load(DENSE), ["2", "cups", "salt"]
    model.save(tmp_path / "model.crfsuite", name)
    assert formats.format_of(tmp_path / "model.crfsuite") == name
    assert pycrfpp.load(tmp_path / "model.crfsuite").tag(tokens) == model.tag(tokens)


def test_what_is_not_a_model_is_named(tmp_path):
    with pytest.raises(FileError, match=r"cannot read the model .*missing"):
        pycrfpp.load(tmp_path / "missing")
    with pytest.raises(FileError, match="cannot read the model"):
        pycrfpp.load(tmp_path)
    for content in (b"", b"U00:%x[0,0]\n", pickle.dumps({})):
        (tmp_path / "other").write_bytes(content)
        with pytest.raises(ModelError, match="other: not a model"):
            pycrfpp.load(tmp_path / "other")
    with pytest.raises(OptionError, match="format must be one of"):
        pycrfpp.load(DENSE).save(tmp_path / "model", "mallet")


@pytest.mark.skipif(os.name != "posix", reason="needs named pipes")
def test_a_model_passes_through_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    model = pycrfpp.load(DENSE)
    writer = threading.Thread(target=model.save, args=[tmp_path / "pipe"], daemon=True)
    writer.start()
    assert pycrfpp.load(tmp_path / "pipe").training == model.training
    writer.join()
    assert (tmp_path / "pipe").is_fifo()


def test_a_reader_skips_extra_arrays_that_it_does_not_know():
    header, arrays = unpack((FIXTURES / "version1-dicts-scales.crf").read_bytes())
    header["extra_arrays"].append(["later", "<f8", 1])
    parameters = pycrfpp.load(pack(header, arrays | {"later": np.zeros(1)})).parameters
    assert dict(zip(parameters.states, parameters.scales, strict=True))[b"length"] == np.float32(
        2.2
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [("scales.features", 10**6), ("scales.values", np.nan), ("scales.values", -1)],
)
def test_scales_that_make_no_sense(name, value):
    header, arrays = unpack((FIXTURES / "version1-dicts-scales.crf").read_bytes())
    arrays[name][0] = value
    with pytest.raises(ModelError, match=r"malformed|scales do not fit"):
        pycrfpp.load(pack(header, arrays))
