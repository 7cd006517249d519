"""pycrfpp.crfsuite beside python-crfsuite."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pycrfpp
from pycrfpp import crfsuite as ours
from pycrfpp.features import examples
from tests.dicts import make_dicts

peer = pytest.importorskip("pycrfsuite")

X, Y = make_dicts(80, labels=4, noise=0.03)
ALGORITHMS = ["lbfgs", "l2sgd", "ap", "pa", "arow"]


def trained(kind, path, algorithm="lbfgs", params=None, holdout=-1, verbose=False):
    trainer = kind(algorithm, params, verbose=verbose)
    for number, (tokens, labels) in enumerate(zip(X, Y, strict=True)):
        trainer.append(tokens, labels, number % 4)
    trainer.train(str(path), holdout)
    return trainer


def opened(module, path):
    tagger = module.Tagger()
    tagger.open(str(path))
    return tagger


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("crfsuite") / "model"
    trained(ours.Trainer, path)
    return path


def test_both_taggers_give_the_same_answers(path):
    mine, theirs = opened(ours, path), opened(peer, path)
    assert mine.labels() == theirs.labels()
    for tokens, labels in zip(X[:20], Y, strict=False):
        assert mine.tag(tokens) == theirs.tag(tokens) == mine.tag()
        assert mine.probability(labels) == pytest.approx(theirs.probability(labels), rel=1e-4)
        for at, label in enumerate(labels):
            assert mine.marginal(label, at) == pytest.approx(theirs.marginal(label, at), abs=1e-5)
    assert mine.tag([]) == []


def test_info_and_dump_are_the_peers(path, tmp_path, capsys):
    mine, theirs = opened(ours, path), opened(peer, path)
    assert vars(mine.info()) == vars(theirs.info())
    mine.dump(tmp_path / "ours")
    theirs.dump(str(tmp_path / "theirs"))
    mine.dump()
    text = (tmp_path / "theirs").read_text().replace("-0.000000", "0.000000")
    assert (tmp_path / "ours").read_text() == capsys.readouterr().out
    assert (tmp_path / "ours").read_text().replace("-0.000000", "0.000000") == text


def test_a_model_that_the_peer_wrote_is_written_again_in_the_same_layout(tmp_path):
    trained(peer.Trainer, tmp_path / "model")
    assert opened(ours, tmp_path / "model").info().header == (
        opened(peer, tmp_path / "model").info().header
    )


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_parameters_are_the_peers(algorithm):
    mine, theirs = ours.Trainer(algorithm), peer.Trainer(algorithm)
    assert mine.params() == theirs.params()
    assert repr(mine.get_params()) == repr(theirs.get_params())
    changes = {"feature.minfreq": "2", "feature.possible_states": "1", "max_iterations": 7.0}
    for trainer in (mine, theirs):
        trainer.set_params(changes)
    assert repr(mine.get_params()) == repr(theirs.get_params())
    assert all(map(mine.help, mine.params()))
    mine.select(algorithm.upper())
    assert mine.get("feature.minfreq") == 0


@pytest.mark.parametrize(
    "call",
    [
        lambda trainer: trainer.set("gamma", 1),
        lambda trainer: trainer.get("nothing"),
        lambda trainer: trainer.help("nothing"),
        lambda trainer: trainer.set("c2", "much"),
        lambda trainer: trainer.set("c2", -1),
        lambda trainer: trainer.select("sgd"),
        lambda trainer: trainer.select("lbfgs", "crf2d"),
        lambda trainer: trainer.append([{}], []),
        lambda trainer: trainer.train(""),
    ],
)
def test_a_wrong_call_of_the_trainer_is_a_value_error(call):
    with pytest.raises(ValueError, match=r"\w"):
        call(ours.Trainer(verbose=False))


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        (lambda tagger: tagger.open("no such file"), FileNotFoundError),
        (lambda tagger: tagger.open(__file__), ValueError),
        (lambda tagger: tagger.open_inmemory(b""), ValueError),
        (lambda tagger: tagger.marginal("nothing", 0), RuntimeError),
        (lambda tagger: tagger.marginal("L0", 1), ValueError),
        (lambda tagger: tagger.probability(["nothing"]), RuntimeError),
        (lambda tagger: tagger.probability(["L0", "L0"]), ValueError),
        (lambda tagger: tagger.close() or tagger.labels(), ValueError),
        (lambda tagger: tagger.close() or tagger.set([{}]), ValueError),
        (lambda tagger: tagger.close() or tagger.info(), RuntimeError),
    ],
)
def test_the_taggers_exceptions_have_the_peers_types(path, call, kind):
    for module in (peer, ours):
        tagger = opened(module, path)
        tagger.set([{}])
        with pytest.raises(kind):
            call(tagger)


@pytest.mark.parametrize("holdout", [-1, 2])
def test_the_same_problem_is_solved_and_logged(tmp_path, holdout, monkeypatch):
    monkeypatch.setattr(examples, "CHUNK_TOKENS", 50)  # so that groups straddle batches
    params = {"feature.minfreq": 0, "c2": 0.3, "delta": 1e-7, "feature.possible_transitions": 1}
    mine, theirs = (
        trained(module.Trainer, tmp_path / "model", params=params, holdout=holdout).logparser
        for module in (ours, peer)
    )
    assert mine.featgen_num_features == theirs.featgen_num_features
    wanted = {key: theirs.last_iteration[key] for key in mine.last_iteration}
    for key in ("loss", "feature_norm"):
        wanted[key] = pytest.approx(wanted[key], rel=2e-3)
    assert mine.last_iteration == wanted | {k: mine.last_iteration[k] for k in ("num", "time")}
    assert ("instance_accuracy" in wanted) == (holdout >= 0)


def test_the_hooks_get_the_whole_log_and_the_peers_parser_reads_it(capsys):
    log = trained(ours.Trainer, "", holdout=1, verbose=True).logparser
    assert capsys.readouterr().out == "".join(log.log)
    theirs = sys.modules["pycrfsuite._logparser"].TrainLogParser()
    for message in log.log:
        theirs.feed(message)
    assert (log.events, log.iterations) == (theirs.events, theirs.iterations)
    assert (log.featgen_percent, log.training_seconds) == (100, theirs.training_seconds)


def test_labels_must_be_strings():
    for labels in ([1], [["A"]], [None]):
        with pytest.raises(TypeError, match="sequence 0: labels must be strings"):
            ours.Trainer().append([{}], labels)


def test_a_subclass_need_not_call_init():
    class Quiet(ours.Trainer):
        def __init__(self):
            self.messages = []

        def message(self, message):
            self.messages.append(message)

    trainer = Quiet()
    trainer.append(X[0], Y[0])
    trainer.train("")
    assert any(message.startswith("Loss: ") for message in trainer.messages)


def test_append_copies_and_a_refused_sequence_leaves_no_trace(tmp_path):
    trainer, sequences = ours.Trainer(verbose=False), []
    trainer.append([{"old": 1}], ["gone"])
    trainer.clear()
    token, vector = {}, np.zeros(2)
    for number, (tokens, labels) in enumerate(zip(X[:20], Y, strict=False)):
        token.clear()
        token |= tokens[0] | ({"vector": vector} if number % 3 else {})
        vector[:] = number % 2, 1
        trainer.append(iter([token, *tokens[1:]]), iter(labels))
        sequences.append(pickle.loads(pickle.dumps([token, *tokens[1:]])))
        for wrong in ([{"a": 1}, {"b": None}], [{"c": 1}], [{"vector": vector[:1]}] * 2):
            if number:
                with pytest.raises(pycrfpp.DataError, match=f"sequence {number + 1}"):
                    trainer.append(wrong, ["wrong"] * 2)
    trainer.train(tmp_path / "model")
    model, wanted = (
        pycrfpp.load(tmp_path / "model"),
        pycrfpp.train(None, sequences, Y[:20], c=0.5, sparse=True),
    )
    assert model.labels == wanted.labels
    assert np.allclose(model.marginals(sequences[1]), wanted.marginals(sequences[1]), atol=0.01)


def test_the_tagger_copies_its_sequence(path):
    tagger, tokens = opened(ours, path), pickle.loads(pickle.dumps(X[0]))
    tagger.tag(tokens)
    tokens[0].clear()
    assert tagger.marginal("L0", 0) == tagger.model.marginals(X[0])[0, tagger.labels().index("L0")]


def test_negative_features_are_dropped_only_on_request(tmp_path):
    for params, kept in (({}, True), ({"feature.minfreq": 0}, False)):
        trainer = ours.Trainer(params=params, verbose=False)
        trainer.append([{"x": -1.0, "bias": 1}, {"x": -5.0, "bias": 1}], "AB")
        trainer.train(tmp_path / "model")
        assert ("x" in opened(ours, tmp_path / "model").info().attributes) == kept


def test_any_characters_and_pickling(tmp_path):
    names = ["", " ", "a\nb", "a\0b", "a\0c", "é --> :", "\udcff"]
    trainer = ours.Trainer(params={"c2": 0.01}, verbose=False)
    for group in (0, 1):
        trainer.append([[name] for name in names], names, group)
    with pytest.warns(pycrfpp.Notice, match="holds a NUL"):
        trainer.train(tmp_path / "model", holdout=1)
    assert list(trainer.logparser.last_iteration["scores"]) == names
    tagger = pickle.loads(pickle.dumps(opened(ours, tmp_path / "model")))
    assert tagger.tag([[name] for name in names]) == names == list(tagger.info().attributes)


def test_item_sequences_are_the_peers():
    tokens = [["a", "a"], {"b": {"c": 0.1, "d": ["e"], "f": False}, "g": b"h"}, {}]
    mine, theirs = ours.ItemSequence(tokens), peer.ItemSequence(tokens)
    assert (mine.items(), len(mine), repr(mine)) == (theirs.items(), len(theirs), repr(theirs))
    assert ours.ItemSequence(theirs).items() == ours.ItemSequence(mine).items() == mine.items()
    assert ours.ItemSequence([{"v": np.array([2, 3])}]).items() == [{"v:0": 2, "v:1": 3}]


def test_an_item_sequence_gives_the_answers_of_its_tokens(path):
    tagger = opened(ours, path)
    for tokens in [*X[:20], [], [{}], [*X[0], {"v": np.ones(2)}], [["é"], *X[1]]]:
        expected = tagger.model.tag_many([tokens])[0], tagger.model.marginals(tokens).tolist()
        items = ours.ItemSequence(tokens)
        for token in items:
            token.clear()  # these are copies
        for same in (items, pickle.loads(pickle.dumps(items))):
            assert tagger.tag(same) == expected[0] == pickle.loads(pickle.dumps(tagger)).tag()
            for at, row in enumerate(expected[1]):
                assert [tagger.marginal(label, at) for label in tagger.labels()] == row


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_a_name_of_any_length_is_found_however_it_is_given(encoding):
    names = ["abcdefghijklmnopqrstuvwxyz"[:length] for length in range(24)] + ["é"]
    labels = [str(number) for number in range(len(names))]
    data = [[[b"w:" + name.encode(encoding)]] for name in names]
    tagger = ours.Tagger(pycrfpp.train(None, data, [[y] for y in labels], encoding=encoding))
    for name, label in zip(names, labels, strict=True):
        for token in ([f"w:{name}"], {"w": name}, {f"w:{name}": 1}, {"w": [np.str_(name)]}):
            assert tagger.tag([token]) == tagger.tag(ours.ItemSequence([token])) == [label]


def test_with_closes_and_open_replaces(path, tmp_path):
    pycrfpp.train(None, [[["a"]]], [["only"]]).save(tmp_path / "other")
    tagger = opened(ours, tmp_path / "other")
    assert tagger.tag(ours.ItemSequence([["a"]])) == ["only"]
    with tagger.open_inmemory(path.read_bytes()) as same:
        assert same is tagger and tagger.tag() == [] and "only" not in tagger.labels()
    with pytest.raises(ours.CRFSuiteError, match="not opened"):
        tagger.tag(X[0])


def test_threads_may_share_a_tagger(path):
    tagger = opened(ours, path)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(tagger.tag, X * 5)) == tagger.model.tag_many(X * 5)


def test_the_target_is_checked_first_and_an_open_empty_file_is_filled(path, tmp_path):
    with pytest.raises(OSError, match="cannot write"):
        ours.Trainer().train(tmp_path / "missing" / "model")
    with open(tmp_path / "model", "w+b") as file:
        trained(ours.Trainer, file.name)
        assert file.read() == path.read_bytes()


def test_a_program_that_only_tags_loads_no_trainer(path):
    code = "import sys, pycrfpp.crfsuite as c; c.Tagger().open(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, path], text=True, timeout=120)
    assert "pycrfpp.training" not in modules and "pycrfsuite" not in modules
