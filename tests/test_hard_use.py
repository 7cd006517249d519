"""What a host program may do to the library, and what the library must not do to it."""

import errno
import gc
import os
import signal
import stat
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pycrfpp
from pycrfpp import FileError, Template, formats
from tests import helpers
from tests.isolation import PRELUDE, python

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, rlimits or /proc")
CORPUS = helpers.make_corpus(80, labels=9, longest=30)


@pytest.fixture
def model():
    return helpers.random_model(helpers.TEMPLATE + "B1:%x[0,1]", CORPUS, 9)


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("name", ["pycrfpp", "crfpp", "crfpp-text", "wapiti"])
@linux
def test_running_out_of_room_leaves_the_old_model_whole(saved, name):
    before = saved.read_bytes()
    code = """
        model = pycrfpp.load(sys.argv[1])
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        try:
            model.save(*sys.argv[1:])
        except pycrfpp.FileError as error:
            print(error)
    """
    assert python(code, saved, name) == f"cannot write {saved}: File too large\n"
    assert saved.read_bytes() == before
    assert os.listdir(saved.parent) == ["model"]


def test_a_full_disk_that_shows_only_at_the_flush(model, saved, monkeypatch):
    def fsync(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(FileError, match="No space left") as caught:
        model.save(saved, "crfpp")
    assert caught.value.errno == errno.ENOSPC
    assert saved.read_bytes() == before
    assert os.listdir(saved.parent) == ["model"]


@linux
def test_a_kill_in_the_middle_of_saving_leaves_the_old_model_whole(saved):
    before = saved.read_bytes()
    code = """
        model = pycrfpp.load(sys.argv[1])
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # the system kills us at byte 1000
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        model.save(sys.argv[1], "crfpp")
    """
    python(code, saved, status=-signal.SIGXFSZ)
    assert saved.read_bytes() == before
    assert [path.stat().st_size for path in saved.parent.glob(".pycrfpp-*.tmp")] == [1000]


def test_saving_over_a_model_that_another_process_has_open(model, saved):
    mapped = pycrfpp.load(saved, mmap=True)
    code = """
        try:
            helpers.random_model("B", corpus, 2).save(sys.argv[1])
        except pycrfpp.FileError as error:
            print(error)
    """
    refused = os.name == "nt"  # Windows does not replace a file that is mapped
    assert python(code, saved).startswith(f"cannot write {saved}: ") == refused
    assert len(pycrfpp.load(saved).labels) == (9 if refused else 2)
    assert os.listdir(saved.parent) == ["model"]
    assert mapped.tag_many(CORPUS) == model.tag_many(CORPUS)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_saving_keeps_links_and_permissions(model, saved):
    saved.chmod(0o600)
    link = saved.with_name("link")
    link.symlink_to(saved)
    model.save(link, "crfpp")
    assert link.is_symlink()
    assert (formats.format_of(saved), stat.S_IMODE(saved.stat().st_mode)) == ("crfpp", 0o600)


@pytest.mark.parametrize("program", [["pycrfpp", "train"], ["crf_learn"]], ids=lambda p: p[0])
@pytest.mark.parametrize("target", ["missing/model", ".", "x" * 300], ids=lambda name: name[:13])
def test_the_target_is_checked_before_the_data_is_read(program, target, tmp_path):
    (tmp_path / "template").write_text("U0:%x[0,0]\n")
    (tmp_path / "data").write_text("a b\nragged\n")
    paths = [tmp_path / name for name in ("template", "data", target)]
    result = helpers.run(*program, *paths, check=False)
    assert result.returncode
    assert b"cannot write" in result.stderr


@pytest.mark.parametrize("edges", ["", "B1:%x[0,1]"], ids=["shared", "B-macro"])
def test_eight_threads_get_the_results_of_one(kernel, edges):
    def answers(model, order):
        return {
            n: (
                model.tag(CORPUS[n]),
                model.marginals(CORPUS[n]).tobytes(),
                model.nbest(CORPUS[n], 4),
                model.tag(CORPUS[n], allowed={0: "L1"}, by="marginal"),
            )
            for n in order
        }

    alone, shared = (helpers.random_model(helpers.TEMPLATE + edges, CORPUS, 9) for _ in range(2))
    start = threading.Barrier(8)  # so that they also race to build the index

    def work(seed):
        start.wait()
        return answers(shared, np.random.default_rng(seed).permutation(len(CORPUS)))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            results = list(pool.map(work, range(8)))
    finally:
        sys.setswitchinterval(interval)
    assert results == [answers(alone, range(len(CORPUS)))] * 8


def test_trainings_side_by_side_give_the_same_model():
    def weights(_):
        model = pycrfpp.train(Template(helpers.TEMPLATE), CORPUS, threads=2)
        return model.parameters.weights.values.tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(weights, range(4))) == {weights(0)}


@linux
@pytest.mark.skipif(
    "libasan" in os.environ.get("LD_PRELOAD", ""),
    reason="a child can inherit the lock of AddressSanitizer's allocator from a thread that exits",
)
def test_fork_after_threaded_use():
    code = """
        model = pycrfpp.train(template, corpus, threads=2)
        expected = model.tag_many(corpus, threads=2)
        if not os.fork():
            signal.alarm(300)
            again = pycrfpp.train(template, corpus, threads=2)
            same = model.tag_many(corpus, threads=2) == again.tag_many(corpus) == expected
            os._exit(0 if same else 1)
        print(os.wait()[1], model.tag_many(corpus, threads=2) == expected)
    """
    assert python(code) == "0 True\n"


@linux
def test_the_host_is_left_as_it_was_found(kernel, tmp_path):
    prelude = """
import ctypes, gc, locale, logging, os, random, signal, sys, threading, warnings
import numpy as np

def state(tiny=5e-324):
    environment = ctypes.create_string_buffer(64)
    ctypes.CDLL("libm.so.6").fegetenv(environment)
    return [
        environment.raw[:2], ctypes.CDLL("libm.so.6").fegetround(), tiny * 3 > 0, np.geterr(),
        [signal.getsignal(number) for number in signal.valid_signals()],
        [line for line in open("/proc/self/status") if line.startswith(("SigBlk", "SigIgn"))],
        logging.root.level, logging.root.handlers[:], logging.root.manager.disable,
        warnings.showwarning, sys.excepthook, sys.getswitchinterval(), gc.isenabled(),
        locale.setlocale(locale.LC_ALL), dict(os.environ), threading.enumerate(),
        random.getstate(), np.random.get_state()[1].tolist(), sorted(os.listdir("/proc/self/fd")),
    ]

before = state()
"""
    code = """
        import CRFPP
        for options in ({}, {"solver": "lbfgs"}, {"l1_ratio": 1, "tolerance": 0.01}):
            pycrfpp.train(template, corpus, threads=2, **options).save(sys.argv[1])
        model = pycrfpp.load(sys.argv[1])
        model.marginals_many(corpus, threads=2), model.nbest(corpus[0], 3)
        model.save(sys.argv[1], "crfpp")
        CRFPP.Tagger("-m " + sys.argv[1]).parse("w1 c1")
        del model
        gc.collect()
        print([pair for pair in zip(before, state()) if pair[0] != pair[1]])
    """
    assert python(code, tmp_path / "model", prelude=prelude + PRELUDE) == "[]\n"


@pytest.mark.memory
@linux
def test_many_calls_do_not_grow_memory(model):
    """PYCRFPP_CALLS=1000000 runs it at full length."""

    def use(calls):
        for number in range(calls // 5):
            rows = [[f"new{number}", "c1"], ["w1", "é"]]
            model.tag(rows), model.marginals(rows), model.nbest(rows, 2)
            without_template.tag([{"word": f"new{number}", "size": 0.5}])
            try:  # pytest.raises would keep something itself
                model.tag([[number]])
            except pycrfpp.DataError:
                continue
        gc.collect()
        with open("/proc/self/statm") as file:
            return sys.getallocatedblocks(), int(file.read().split()[1]) * os.sysconf(
                "SC_PAGE_SIZE"
            )

    without_template = pycrfpp.train(None, [[{"word": "a"}, {"size": 2.0}]], [["A", "B"]])
    before = use(5000)
    blocks, resident = np.subtract(use(int(os.environ.get("PYCRFPP_CALLS", 50_000))), before)
    assert blocks < 500
    assert resident < 500_000


def test_a_regular_expression_cannot_hang_tagging(tmp_path):
    """A backtracking matcher would need over 10^100 steps here."""
    code = """
        if os.name == "posix":
            resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
        pattern = "a*" * 30 + "a?" * 30 + "b"
        template = pycrfpp.Template(f'U0:%t[0,0,"{pattern}"]\\nU1:%m[0,0,"{pattern}"]')
        pycrfpp.train(template, [[["ab", "yes"], ["aa", "no"]]]).save(sys.argv[1])
        print(*pycrfpp.load(sys.argv[1]).tag(["a" * 1_000_000, "a" * 1_000_000 + "b"]))
    """
    assert python(code, tmp_path / "model") == "no yes\n"
