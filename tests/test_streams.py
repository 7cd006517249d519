"""The commands with standard streams that are closed, or that lead to a file."""

import os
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
