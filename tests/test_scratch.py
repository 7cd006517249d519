"""Training with the encoded corpus in files."""

import gc
import os
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pycrfpp
from pycrfpp import DataError, FileError, Template
from pycrfpp.datasets.dataset import read_dataset
from pycrfpp.features.featurizer import Featurizer
from pycrfpp.support.storage import Storage
from pycrfpp.support.threads import Workers
from pycrfpp.text.dialect import Dialect
from pycrfpp.training.options import Options
from tests.helpers import TEMPLATE, as_text, make_corpus, run

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def held_in(folder):
    """Return this process's open and mapped files in a folder, though they have no names."""
    links = [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
    maps = Path("/proc/self/maps").read_text().splitlines()
    return [entry for entry in links + maps if f"{folder}/" in entry]


@given(parts=st.lists(st.lists(st.integers(-(2**31), 2**31 - 1))), on_disk=st.booleans())
def test_a_spool_gives_back_what_it_was_given(tmp_path_factory, parts, on_disk):
    spool = Storage(str(tmp_path_factory.getbasetemp()) if on_disk else None).spool(np.int32)
    for part in parts:
        spool.append(part)
    array = spool.finish()
    assert array.tolist() == [number for part in parts for number in part]
    assert array.flags.writeable


@pytest.mark.parametrize("shape", [(0, 3), (5, 0), (3, 500_001)])
def test_zeros(tmp_path, shape):
    array = Storage(str(tmp_path)).zeros(shape, np.float32)
    assert (array.shape, array.dtype, array.any()) == (shape, np.float32, False)


@pytest.mark.parametrize("options", [{}, {"cutoff": 2, "sparse": True}, {"algorithm": "mira"}])
def test_the_model_is_the_same_to_the_bit(tmp_path, options):
    template, corpus = Template(TEMPLATE + "B1:%x[0,1]"), make_corpus(noise=0)
    models = [pycrfpp.train(template, corpus, scratch=s, **options) for s in (None, tmp_path)]
    assert list(models[0].parameters.states) == list(models[1].parameters.states)
    np.testing.assert_array_equal(*(model.parameters.weights.values for model in models))


def test_values_and_vectors(tmp_path):
    generator = np.random.default_rng(0)
    sequences = [[{"x": generator.random(), "v": generator.normal(size=3)}] * 2 for _ in range(30)]
    labels = generator.choice(["A", "B"], (30, 2)).tolist()
    models = [pycrfpp.train(None, sequences, labels, scratch=s) for s in (None, tmp_path)]
    np.testing.assert_array_equal(*(model.parameters.weights.values for model in models))


def test_the_command(tmp_path):
    (tmp_path / "template").write_text(TEMPLATE)
    (tmp_path / "data").write_text(as_text(make_corpus()))
    files = [tmp_path / name for name in ("template", "data", "model")]
    failure = run("pycrfpp", "train", "--scratch", tmp_path / "missing", *files, check=False)
    assert f"cannot write in {tmp_path / 'missing'}" in failure.stderr.decode()
    run("pycrfpp", "train", "--scratch", tmp_path, *files)
    assert sorted(tmp_path.iterdir()) == sorted(files)


@linux
def test_the_files_are_used_and_then_let_go(tmp_path):
    during = []
    model = pycrfpp.train(
        Template(TEMPLATE),
        make_corpus(),
        scratch=tmp_path,
        progress=lambda _: during.extend(held_in(tmp_path)),
    )
    assert during
    assert model.labels and not held_in(tmp_path)


@linux
def test_nothing_is_left_after_a_bad_row(tmp_path):
    with pytest.raises(DataError, match="sequence 4000"):
        pycrfpp.train(Template(TEMPLATE), [*make_corpus(4000), [["short", "L0"]]], scratch=tmp_path)
    gc.collect()  # the error's traceback is in a cycle
    assert not held_in(tmp_path) and not os.listdir(tmp_path)


@linux
def test_nothing_is_left_after_a_kill(tmp_path):
    program = (
        "import os, sys, pycrfpp; pycrfpp.train('words', [[['a', 'X'], ['b', 'Y']]], "
        "scratch=sys.argv[1], progress=lambda _: os.kill(os.getpid(), 9))"
    )
    assert subprocess.run([sys.executable, "-c", program, tmp_path]).returncode == -signal.SIGKILL
    assert not os.listdir(tmp_path)


@linux
def test_a_full_disk_is_an_error_of_ours(tmp_path):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(FileError, match=f"cannot write in {tmp_path}: File too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            pycrfpp.train(Template(TEMPLATE), make_corpus(), scratch=tmp_path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.memory
def test_the_memory_of_indexing_does_not_follow_the_tokens(tmp_path):
    (tmp_path / "data").write_text(as_text(make_corpus(10_000, longest=40)))
    featurizer, options = Featurizer(Template(TEMPLATE), None), Options(scratch=tmp_path)

    def peak_and_tokens(copies):
        tracemalloc.start()
        try:
            with Workers(1) as workers:
                paths = [tmp_path / "data"] * copies
                dataset = read_dataset(featurizer, paths, None, None, Dialect(), options, workers)
            return tracemalloc.get_traced_memory()[1], dataset.tokens
        finally:
            tracemalloc.stop()

    more_bytes, more_tokens = np.subtract(peak_and_tokens(10), peak_and_tokens(1))
    assert more_bytes / more_tokens < 1  # in memory, a token of this corpus takes 28
