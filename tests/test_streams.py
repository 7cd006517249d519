"""The commands with standard streams that are closed, or that lead to a file."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import pycrfpp
from tests.helpers import command, run


@pytest.mark.skipif(os.name != "posix", reason="needs a shell")
def test_standard_output_is_closed(folder):
    closed = Path("/bin/sh"), "-c", '"$@" >&-', "sh"
    assert not run(*closed, command("crf_learn"), "template", "train.txt", "model").stderr
    said = run(*closed, command("crf_test"), "-m", "model", "train.txt", check=False).stderr
    assert said == b"crf_test: error: cannot write standard output: it is closed\n"


@pytest.mark.skipif(os.name != "posix", reason="needs a shell")
@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1"])
def test_standard_output_is_named_as_a_file_and_leads_to_a_log(folder, name):
    pycrfpp.train("template", "train.txt").save("model")
    logged = Path("/bin/sh"), "-c", '{ echo before; "$@"; echo after; } > log', "sh"
    run(*logged, command("crf_test"), "-m", "model", "-o", name, "train.txt")
    tagged = run("crf_test", "-m", "model", "train.txt").stdout
    assert Path("log").read_bytes() == b"before\n" + tagged + b"after\n"


@pytest.mark.skipif(os.name != "posix", reason="needs a shell")
def test_the_other_standard_streams_are_closed(folder):
    pycrfpp.train("template", "train.txt").save("model")
    words = "sh", command("crf_test"), "-m", "model"
    said = run(Path("/bin/sh"), "-c", '"$@" <&-', *words, check=False).stderr
    assert said == b"crf_test: error: cannot read standard input: it is closed\n"
    assert not run(Path("/bin/sh"), "-c", '"$@" 2>&-', *words, "missing", check=False).stdout


ESTIMATOR = """
import os, pycrfpp.sklearn
pycrfpp.sklearn.CRF(verbose=True, model_filename="model").fit([[{"a": 1}, {}]], [["A", "B"]])
os._exit(0)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs a shell")
@pytest.mark.parametrize("redirection", ["", ">&- 2>&-", ">/dev/full 2>&1"])
@pytest.mark.parametrize(
    "words",
    [
        "pycrfpp train --dev train.txt -m 1 template train.txt model",  # logs, and then warns
        "crf_learn -m 1 template train.txt model",
    ],
)
def test_a_log_that_cannot_be_written_costs_no_model(folder, words, redirection):
    if "full" in redirection and not os.path.exists("/dev/full"):
        pytest.skip("there is no /dev/full")
    name, *rest = words.split()
    assert with_closed_pipe("/bin/sh", "-c", f'"$@" {redirection}', "sh", command(name), *rest) == 0
    assert pycrfpp.load("model").labels


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes")
@pytest.mark.parametrize("who", ["tune", "estimator"])
def test_a_closed_pipe_costs_no_tuned_or_fitted_model(folder, who):
    words = [command("pycrfpp"), "tune", "template", "train.txt", "-c", "1", "-o", "model"]
    if who == "estimator":
        pytest.importorskip("sklearn")
        words = [sys.executable, "-c", ESTIMATOR]
    assert with_closed_pipe(*words) == 0
    assert pycrfpp.load("model").labels


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes")
def test_a_model_that_is_lost_in_a_closed_pipe_is_a_failure(folder):
    assert with_closed_pipe(command("crf_learn"), "template", "train.txt", "/dev/stdout") == 1


def with_closed_pipe(*words):
    """Run a program whose standard output and error lead to a pipe that nobody reads."""
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        return subprocess.run(words, stdout=pipe, stderr=pipe, timeout=600).returncode
