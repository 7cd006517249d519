"""crf_learn and crf_test as CRF++'s callers use them, and the faults that they do not copy."""

import gzip
import os
import re
import subprocess
import threading
import tracemalloc

import pytest

import pycrfpp
from pycrfpp.commands import crf_learn, crf_test
from tests.helpers import TEMPLATE, as_text, command, make_corpus, run

CORPUS = make_corpus(30)
DATA = as_text(CORPUS).encode()


@pytest.fixture
def learn(tmp_path, monkeypatch, capsysbinary):
    """Return a function that runs crf_learn in a folder with a template, data and a model."""
    monkeypatch.chdir(tmp_path)

    def learn(words="template data model", template=TEMPLATE, data=DATA):
        (tmp_path / "template").write_bytes(template.encode())
        (tmp_path / "data").write_bytes(data)
        try:
            status = crf_learn.main(words.split())
        except SystemExit as exit:
            status = exit.code
        learn.log, learn.errors = (text.decode() for text in capsysbinary.readouterr())
        return None if status else (tmp_path / "model").read_bytes()

    learn.usual = learn()
    return learn


@pytest.fixture
def tag(learn, capsysbinary):
    def tag(words):
        assert crf_test.main(words.split()) == 0
        output, errors = capsysbinary.readouterr()
        assert errors == b""
        return output

    return tag


def test_the_log_has_the_lines_of_crfpp(learn):
    weights = pycrfpp.load("model").parameters.weights.matrix().size
    assert f"Number of sentences: 30\nNumber of features:  {weights}\n" in learn.log
    number = r"\d+\.\d{5}"
    line = rf"\niter=0 terr={number} serr={number} act={weights} obj={number} diff=1\.00000\n"
    assert re.search(line, learn.log)
    assert learn.errors == ""


@pytest.mark.parametrize(
    "words",
    [
        "-c4 -f2 -p1 -e0.0001 -m9999 -H20 -aCRF template data model",
        "--cost=4 --freq=2 --thread=1 --eta=1e-4 --algorithm=crf-l2 template data model",
        "--cost 4 --freq 2 --thread 1 --maxiter 9999 --shrinking-size 5 template data model",
        "template data model -c 4.0 -f 2 -p 1",
        "template -c 4 data -f 2 model -p 1 -a Crf",
    ],
)
def test_spellings_of_training_options(learn, words):
    assert learn(words) == learn("-c 4.0 -f 2 -p 1 template data model") != learn.usual


@pytest.mark.parametrize(
    "words",
    [
        "-mmodel -v1 -n2 -c2 data",
        "--model=model --verbose=1 --nbest=2 --cost-factor=2 data",
        "data -m model --verbose 1 --nbest 2 --cost-factor 2.0",
    ],
)
def test_spellings_of_tagging_options(tag, words):
    assert tag(words) == tag("-m model -v 1 -n 2 -c 2 data") != tag("-m model -v 1 -n 2 data")


def test_several_files_and_an_output_file(tag, tmp_path):
    assert tag("-m model -o out data data") == b""
    assert (tmp_path / "out").read_bytes() == tag("-m model data") * 2


def test_the_text_model_and_its_conversion(learn, tag):
    learn("-t template data model")
    expected = tag("-m model -v2 data")
    os.remove("model")
    assert learn("-C model.txt model")
    assert tag("-m model -v2 data") == tag("-m model.txt -v2 data") == expected


@pytest.mark.parametrize("program", ["crf_learn", "crf_test"])
def test_version_and_help(program):
    assert run(program, "--version").stdout.startswith(b"CRF++ of 0.59")
    assert b"--delimiter" in run(program, "-h").stdout


@pytest.mark.parametrize(
    "template",
    [
        "\ufeff" + TEMPLATE,
        TEMPLATE.replace("\n", "\r\n"),
        TEMPLATE.replace("U", "  U").replace("B", "\tB"),
        TEMPLATE.lower(),
        TEMPLATE.replace("[1,", "[+1,").replace("[0,0]", "[ 0, 0]"),
    ],
)
def test_a_template_as_people_type_it_gives_the_same_file(learn, template):
    assert learn(template=template) == learn.usual


@pytest.mark.parametrize(
    "data",
    [b"\xef\xbb\xbf" + DATA, DATA.replace(b"\n", b"\r\n"), DATA.replace(b"\nw1", b"\n w1")],
    ids=["bom", "crlf", "indented"],
)
def test_data_as_people_save_it_gives_the_same_file(learn, data):
    assert learn(data=data) == learn.usual


def test_a_long_line_does_not_end_the_file(learn):
    learn(data=b"w" * 9000 + b" c0 L0\n\n" + DATA)
    assert "Number of sentences: 31\n" in learn.log


def test_the_label_is_the_last_of_over_1024_columns(learn):
    assert learn(data=DATA.replace(b"\tL", b"\tfiller" * 1100 + b"\tL")) == learn.usual


@pytest.mark.parametrize(
    ("name", "data"),
    [("-", DATA), ("/dev/stdin" if os.name == "posix" else "-", gzip.compress(DATA))],
    ids=["plain", "gzip"],
)
def test_training_data_on_a_pipe(learn, tmp_path, name, data):
    run("crf_learn", "template", name, "piped", stdin=data)
    assert (tmp_path / "piped").read_bytes() == learn.usual


def test_a_stray_template_line_is_skipped_with_a_notice(learn, tmp_path):
    (tmp_path / "stray").write_text("T\n" + TEMPLATE)
    assert b"stray:1: skipped 'T'" in run("crf_learn", "stray", "data", "new").stderr
    assert (tmp_path / "new").read_bytes() == learn.usual


@pytest.mark.parametrize(
    ("words", "template", "message"),
    [
        ("template data model", "B\nU:%x[0,3]", "template:2: .* column 3, which is missing"),
        ("template data model", "U:%x[0,2]", "template:1: .* column 2, which is the label"),
        ("template data model", "U:%x[9,0]", "template:1: .* beyond 8 rows. Use our own format"),
        ("template data model", "# none", "template: no features"),
        ("-c abc template data model", TEMPLATE, "-c/--cost: invalid float value: 'abc'"),
        ("-c -1 template data model", TEMPLATE, "c must be at least"),
        ("-a SVM template data model", TEMPLATE, "invalid choice: 'SVM'"),
        ("-z template data model", TEMPLATE, "unrecognized arguments: -z"),
        ("-f 9999 template data model", TEMPLATE, "leaves no features"),
        ("template data missing/model", TEMPLATE, "cannot write missing/model"),
        ("template data data", TEMPLATE, "cannot write data"),
        ("template data", TEMPLATE, "expected the files TEMPLATE TRAIN MODEL"),
        ("template absent model", TEMPLATE, "cannot read absent"),
    ],
)
def test_refusals_come_before_training(learn, tmp_path, words, template, message):
    assert learn(words, template) is None
    assert re.search(message, learn.errors)
    assert learn.log == ""
    assert (tmp_path / "model").read_bytes() == learn.usual


def test_too_many_weights_for_32_bit_ids_are_refused_before_training(learn):
    data = "".join(f"w{number} L{number}\n" for number in range(1300)).encode()
    assert learn(template="B:%x[0,0]", data=data) is None
    assert "over 2,147,483,647 weights" in learn.errors


def test_a_short_row_stops_crf_test_with_its_line(learn):
    result = run("crf_test", "-m", "model", stdin=b"w1 c1\nw2\nw3 c3\n", check=False)
    assert (result.returncode, result.stdout) == (1, b"")
    assert b"<stdin>:2: 'w2' has 1 column, but the model needs 2" in result.stderr


def started(*words):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([command("crf_test"), "-m", "model", *words], bufsize=0, **pipes)


@pytest.mark.parametrize(
    ("words", "end"),
    [([], "\n\n"), (["-v2", "-p2"], "\r\n\r\n"), (["-"], "\n \n"), (["--delimiter=tab"], "\n\n")],
)
def test_each_sequence_on_a_pipe_is_answered_before_the_next_is_sent(tag, words, end):
    expected = tag(" ".join(["-m model data", *set(words) - {"-"}])).split(b"\n\n")
    with started(*words) as process:
        for rows, answer in zip(CORPUS[:5], expected, strict=False):
            process.stdin.write((as_text([rows]).rstrip() + end).encode())
            patience = threading.Timer(120, process.stdin.close)  # or a fault would hang the test
            patience.start()
            answered = process.stdout.read(1 << 16)
            patience.cancel()
            assert answered == answer + b"\n\n" and not process.stdin.closed
        assert process.communicate() == (b"", b"")
    assert process.returncode == 0


def test_a_large_pipe_gives_what_a_file_does(tag):
    result = run("crf_test", "-m", "model", "-p2", stdin=DATA * 1000)
    assert (result.stdout, result.stderr) == (tag("-m model data") * 1000, b"")


def test_a_closed_pipe_is_quiet(learn, tmp_path):
    (tmp_path / "large").write_bytes(DATA * 1000)
    with started("large") as process:
        assert process.stdout.read(2) == DATA[:2]
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_training_goes_on_when_nobody_reads_its_log(learn, tmp_path):
    words = [command("crf_learn"), "template", "data", "new"]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert (tmp_path / "new").read_bytes() == learn.usual


@pytest.mark.memory
def test_memory_does_not_grow_with_the_file(learn, tmp_path):
    def peak(copies):
        (tmp_path / "large").write_bytes(DATA * copies)
        tracemalloc.start()
        try:
            assert crf_test.main(["-m", "model", "-p2", "-o", os.devnull, "large"]) == 0
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(20_000) < 2 * peak(1000)


def test_the_template_and_the_data_are_swapped(folder):
    said = run("crf_learn", "train.txt", "template", "model", check=False).stderr.decode()
    assert said.count("which is not a U or B line") == 5
    assert "lines in all. Is it a template?" in said


def test_crf_learn_takes_a_tolerance_of_zero(folder):
    log = run("crf_learn", "-e", 0, "-m", 4, "template", "train.txt", "model").stdout.decode()
    assert log.count("iter=") == 4
