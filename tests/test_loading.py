"""Where `load` reads from, and that a loaded model does not depend on its file."""

import gzip
import io
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import CRFPP
import pycrfpp
from pycrfpp import ModelError, OptionError, Template
from tests.helpers import TEMPLATE, as_text, make_corpus, run

CORPUS = make_corpus(20)


@pytest.fixture(scope="module")
def model():
    return pycrfpp.train(Template(TEMPLATE), CORPUS, threads=1)


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model")
    return tmp_path / "model"


def agree(first, second):
    return np.allclose(first.marginals(CORPUS[0]), second.marginals(CORPUS[0]), atol=1e-6)


def is_mapped(path):
    return str(path) in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("format", ["pycrfpp", "crfpp", "crfpp-text"])
def test_overwriting_or_truncating_the_file_changes_no_answer(model, path, format):
    model.save(path, format)
    loaded = pycrfpp.load(path)
    pycrfpp.train(Template(TEMPLATE), CORPUS, c=0.01).save(path.with_name("new"), format)
    shutil.copyfile(path.with_name("new"), path)  # in place, as cp does
    assert agree(loaded, model)
    path.write_bytes(b"")
    assert agree(loaded, model)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize(
    "opener",
    [
        lambda path, mmap: pycrfpp.load(path, mmap=mmap),
        lambda path, mmap: CRFPP.Tagger("--mmap " * mmap + f"-m {path}"),
        lambda path, mmap: CRFPP.Model(f"-m {path}" + " --mmap" * mmap),
    ],
)
def test_the_file_is_mapped_only_on_request(path, opener):
    held = [opener(path, False)]
    assert not is_mapped(path)
    held.append(opener(path, True))
    assert is_mapped(path)


@pytest.mark.parametrize("format", ["pycrfpp", "crfpp", "crfpp-text"])
def test_bytes_and_open_files(model, path, format):
    model.save(path, format)
    data = path.read_bytes()
    buffer = bytearray(b"x" + data)
    with path.open("rb") as file, gzip.open(io.BytesIO(gzip.compress(data))) as unzipped:
        sources = data, memoryview(buffer)[1:], io.BytesIO(data), file, unzipped
        models = list(map(pycrfpp.load, sources))
        assert not file.closed
    buffer[:] = bytes(len(buffer))
    assert all(agree(loaded, model) for loaded in models)


def test_sources_that_cannot_be_used(path):
    with path.open() as file, pytest.raises(OptionError, match="opened with 'rb'"):
        pycrfpp.load(file)
    with pytest.raises(OptionError, match="not from NoneType"):
        pycrfpp.load(None)
    with pytest.raises(OptionError, match="mmap=True needs the path"):
        pycrfpp.load(path.read_bytes(), mmap=True)
    with pytest.raises(ModelError, match=r"the model data: .* cut short"):
        pycrfpp.load(path.read_bytes()[:-1])


@pytest.mark.parametrize("command", [["crf_test"], ["pycrfpp", "tag"]])
def test_the_commands_take_mmap(path, command):
    path.with_name("data").write_text(as_text(CORPUS))
    words = *command, "-m", path, path.with_name("data")
    assert run(*words, "--mmap").stdout == run(*words).stdout != b""
