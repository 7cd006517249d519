"""Warm starts, the dev set, Ctrl-C, checkpoints and the progress bar."""

import contextlib
import os
import signal
import subprocess
import time

import numpy as np
import pytest

import pycrfpp
from pycrfpp import Notice, Template
from pycrfpp.commands.main import COMMANDS, main
from tests.helpers import PLACES, TEMPLATE, as_text, command, make_corpus, run
from tests.reference import Reference

CORPUS, DEV = make_corpus(120, noise=0.3), make_corpus(60, seed=1)
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


def train(data=CORPUS, template=TEMPLATE, **options):
    return pycrfpp.train(Template(template), data, **options)


@pytest.mark.parametrize("solver", ["auto", "lbfgs"])
@pytest.mark.parametrize("format", ["pycrfpp", "crfpp", "crfpp-text"])
def test_a_warm_start_begins_near_the_end(tmp_path, format, solver):
    cold = train(tolerance=1e-6)
    cold.save(tmp_path / "old", format)
    warm = train(warm_start=tmp_path / "old", solver=solver).training
    assert warm["objectives"][0] == pytest.approx(cold.training["objective"], rel=1e-2)
    assert warm["objective"] == pytest.approx(cold.training["objective"], rel=1e-3)
    assert (
        train(max_iterations=1, warn_at_limit=False).training["objective"]
        > 1.05 * cold.training["objective"]
    )


@pytest.mark.parametrize("format", ["pycrfpp", "crfpp", "crfpp-text", "pruned"])
@pytest.mark.parametrize("sparse", [False, True])
def test_a_warm_start_keeps_weights_by_name_and_takes_new_labels_and_features(
    tmp_path, format, sparse
):
    old = train(template=TEMPLATE + "B1:%x[0,1]\n")
    if format == "pruned":
        old, format = pycrfpp.prune(old, share=0.1), "pycrfpp"
    old.save(tmp_path / "old", format)
    data = [*CORPUS, [["new", "c1", "A"], ["w1", "c9", "L1"]]]  # A shifts every label's number
    template = "U9:%x[2,0]\nB1:%x[0,1]\n" + TEMPLATE
    with pytest.warns(pycrfpp.ConvergenceWarning):  # MIRA with so small a C all but stands still
        new = train(
            data, template, warm_start=tmp_path / "old", sparse=sparse,
            algorithm="mira", c=1e-9, max_iterations=1,
        )  # fmt: skip
    assert new.labels == ("A", *old.labels)
    before, after = Reference(old), Reference(new)
    for kind, ids in (("states", "state_ids"), ("edges", "edge_ids")):
        for name, number in getattr(after, ids).items():
            found = getattr(after, kind)[number]
            expected = np.zeros_like(found)
            if name in getattr(before, ids):
                kept = (slice(1, None),) * found.ndim
                expected[kept] = getattr(before, kind)[getattr(before, ids)[name]]
            there = found != 0 if sparse else slice(None)
            np.testing.assert_allclose(found[there], expected[there], atol=1e-5)
    assert np.abs(after.weights).sum() > 0.3 * np.abs(before.weights).sum()
    objectives = [
        train(data, template, warm_start=start, sparse=sparse).training["objective"]
        for start in (old, None)
    ]
    assert objectives[0] == pytest.approx(objectives[1], rel=1e-3)


def test_a_warm_start_from_crfsuite(tmp_path):
    pycrfsuite = pytest.importorskip("pycrfsuite")
    sequences = [[{"word": word, "class": kind} for word, kind, _ in rows] for rows in CORPUS]
    labels = [[row[2] for row in rows] for rows in CORPUS]
    trainer = pycrfsuite.Trainer("lbfgs", {"c2": 0.5}, verbose=False)
    for pair in zip(sequences, labels, strict=True):
        trainer.append(*pair)
    trainer.train(str(tmp_path / "old"))
    warm = pycrfpp.train(None, sequences, labels, sparse=True, warm_start=tmp_path / "old")
    loss = trainer.logparser.last_iteration["loss"]
    assert warm.training["objectives"][0] == pytest.approx(loss, rel=1e-3)
    more = pycrfpp.train(
        None, [*sequences, *[[{"word": "new"}]] * 5], labels + [["A"]] * 5, warm_start=warm
    )
    assert more.tag([{"word": "new"}]) == ["A"]


@pytest.mark.parametrize("options", [{}, {"algorithm": "perceptron"}, {"sparse": True}], ids=str)
def test_the_dev_score_is_that_of_the_model(options):
    seen, dev = [], [*DEV, [["w1", "c1", "never seen"]]]
    model = train(dev=dev, progress=seen.append, **options)
    assert [progress.dev_accuracy for progress in seen] == model.training["dev_accuracies"]
    assert seen[-1].dev_accuracy == pytest.approx(pycrfpp.evaluate(model, dev).token_accuracy)
    assert [progress.iteration for progress in seen] == list(range(1, len(seen) + 1))


def test_the_dev_score_leaves_out_unknown_labels():
    dev = [[["w1", "c1", "L1"]], [["w1", "c1", "?"]], [["w1", "c1", "L0|L1"]], [["w1", "c1", "L2"]]]
    model = train(dev=dev, unknown="?", either="|")
    assert model.training["dev_accuracies"][-1] == pytest.approx(2 / 3)


@pytest.mark.parametrize("solver", ["auto", "lbfgs"])
def test_patience_keeps_the_best_weights(solver):
    model = train(dev=DEV, c=1000, patience=3, solver=solver)
    record = model.training
    accuracies = record["dev_accuracies"]
    assert record["ending"] == "patience"
    assert record["iterations"] == np.argmax(accuracies) + 1 == len(accuracies) - 3
    assert pycrfpp.evaluate(model, DEV).token_accuracy == pytest.approx(max(accuracies))
    assert Reference(model).objective(CORPUS, 1000) == pytest.approx(record["objective"], rel=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"patience": 2}, "patience needs a dev set"),
        ({"dev": []}, "the dev set is empty"),
        ({"dev": [[["w1", "c1", "?"]]], "unknown": "?"}, "every label of the dev set is unknown"),
        ({"dev_labels": [["L0"]]}, "dev_labels"),
    ],
)
def test_bad_dev_sets(options, message):
    with pytest.raises(pycrfpp.Error, match=message):
        train(**options)


def test_an_interruption_carries_the_last_whole_iteration():
    def stop(progress):
        if progress.iteration == 3:
            raise KeyboardInterrupt

    with pytest.raises(pycrfpp.Interrupted) as caught:
        train(progress=stop, solver="lbfgs")
    model = caught.value.model
    assert (model.training["ending"], model.training["iterations"]) == ("interrupted", 3)
    objective = Reference(model).objective(CORPUS)
    assert objective == pytest.approx(model.training["objective"], rel=1e-4)


def test_a_checkpoint_that_fails_does_not_stop_training(tmp_path):
    def obstruct(progress):
        if progress.iteration == 1:
            (tmp_path / "saved").unlink()
            (tmp_path / "saved").mkdir()

    with pytest.warns(pycrfpp.Notice, match="goes on without a checkpoint"):
        model = train(checkpoint=tmp_path / "saved", checkpoint_seconds=0, progress=obstruct)
    assert model.training["ending"] == "converged"


def test_a_warm_start_that_matches_nothing_is_pointed_out():
    with pytest.warns(pycrfpp.Notice, match="warm start is of no use"):
        train(warm_start=train(template="U9:%x[0,0]"))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "template").write_text(TEMPLATE)
    (tmp_path / "small").write_text(as_text(DEV))
    (tmp_path / "data").write_text(as_text(make_corpus(1500, 12, words=3000, noise=0.5)))
    return tmp_path


SLOW = ["train", "template", "data", "model", "-c", "1e6", "-e", "1e-12", "--solver", "lbfgs"]


@contextlib.contextmanager
def started(*words, **streams):
    def default_interrupt():  # a shell's background job inherits SIGINT ignored
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    words = [command("pycrfpp"), *words]
    with subprocess.Popen(words, preexec_fn=default_interrupt, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


@posix_only
@pytest.mark.parametrize("threads", ["1", "2"])
def test_ctrl_c_keeps_the_model_so_far_and_the_older_ones(folder, threads):
    train().save("model")
    older = (folder / "model").read_bytes()
    (folder / "model.interrupted").write_text("from an earlier run")
    with started(*SLOW, "--dev", "small", "-p", threads, stderr=subprocess.PIPE) as process:
        assert process.stderr.readline().startswith(b"iteration 1,")
        process.send_signal(signal.SIGINT)
        messages = process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert messages.strip().endswith(b"The model so far is in model.interrupted1")
    assert b"Traceback" not in messages
    assert (folder / "model").read_bytes() == older
    assert (folder / "model.interrupted").read_text() == "from an earlier run"
    kept = pycrfpp.load("model.interrupted1")
    assert (len(kept.labels), kept.training["ending"]) == (12, "interrupted")


def test_ctrl_c_while_saving_loses_nothing(folder, monkeypatch):
    def interrupted_save(*_):
        monkeypatch.setattr(pycrfpp.Model, "save", save)
        raise KeyboardInterrupt

    save = pycrfpp.Model.save
    monkeypatch.setattr(pycrfpp.Model, "save", interrupted_save)
    assert main(["train", "template", "small", "model"]) == 130
    assert pycrfpp.load("model.interrupted").training["ending"] == "converged"


@posix_only
def test_a_killed_run_resumes_from_its_checkpoint(folder):
    checkpoint = ["--checkpoint", "saved", "--checkpoint-seconds", "0"]
    with started(*SLOW, *checkpoint) as process:
        while not os.path.exists("saved") or pycrfpp.load("saved").training["iterations"] < 8:
            assert process.poll() is None
            time.sleep(0.01)
    assert not os.path.exists("model")
    saved = pycrfpp.load("saved").training
    assert saved["ending"] == "checkpoint"
    run("pycrfpp", *SLOW, *checkpoint, "--warm-start", "saved", "-m", 1)
    assert pycrfpp.load("model").training["objective"] < saved["objective"] < saved["objectives"][0]


@posix_only
@pytest.mark.parametrize("quiet", [[], ["-q"]])
def test_a_terminal_gets_a_bar(folder, quiet):
    import pty
    import termios

    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    screen = b""
    with started("train", "template", "small", "model", *quiet, stderr=theirs) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):  # Linux's way to say that the other end is closed
            while piece := os.read(ours, 4096):
                screen += piece
        assert process.wait(60) == 0
    os.close(ours)
    last = pycrfpp.load("model").training
    wanted = f"iteration {last['iterations']}, objective {last['objective']:.2f}".encode()
    assert screen == b"" if quiet else wanted in screen.strip().split(b"\r")[-1]


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help_with_an_example(name, capsys):
    with pytest.raises(SystemExit) as caught:
        main([name, "--help"])
    text = capsys.readouterr().out
    assert caught.value.code == 0
    assert f"pycrfpp {name} " in text.partition("example")[2]


@pytest.mark.parametrize("name", ["warm_start", "progress"])
def test_a_switch_in_place_of_a_model_or_a_function_is_refused(name):
    with pytest.raises(pycrfpp.OptionError, match=name):
        pycrfpp.train(Template(TEMPLATE), make_corpus(5), **{name: True})


def test_the_dev_set_must_have_the_vectors_of_training():
    data = None, [[{"v": np.ones(3)}, {"v": -np.ones(3)}]], [["A", "B"]]
    with pytest.raises(pycrfpp.DataError, match=r"in the dev set, sequence 0, .* a vector of 3"):
        pycrfpp.train(*data, dev=[[{"v": np.ones(2)}]], dev_labels=[["A"]])
    model = pycrfpp.train(*data, dev=[[{"other": np.ones(2)}]], dev_labels=[["A"]])
    assert model.vector_sizes == {"v:": 3}


def test_a_dev_set_has_other_labels():
    with pytest.warns(Notice, match="none of the dev set's labels"):
        pycrfpp.train("words", PLACES, dev=[[["is", "VBZ"]]])
