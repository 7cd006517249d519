"""pycrfpp.sklearn beside sklearn-crfsuite, and inside scikit-learn."""

import pickle
import subprocess
import sys
import tempfile
import warnings
from collections import deque
from itertools import tee

import numpy as np
import pytest

pytest.importorskip("sklearn")

import joblib
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from pycrfpp import DataError, OptionError, Stacked, Template, formats, train
from pycrfpp.crfsuite import Trainer
from pycrfpp.sklearn import CRF, metrics, scorers, utils
from tests.dicts import make_dicts
from tests.helpers import TEMPLATE, make_corpus

X, Y = make_dicts(80, labels=5, noise=0.03)
TEST_X, TEST_Y = make_dicts(30, seed=1, labels=5, noise=0.03)


@pytest.fixture(scope="module")
def peer():
    return pytest.importorskip("sklearn_crfsuite")


@pytest.fixture(scope="module")
def crf():
    return CRF().fit(X, Y)


def loss(estimator):
    return estimator.training_log_.last_iteration["loss"]


def penalised_loss(estimator, c1, c2):
    """CRFsuite's objective at the estimator's weights."""
    weights = np.array(
        [*estimator.state_features_.values(), *estimator.transition_features_.values()]
    )
    likelihood = sum(map(estimator.model_.log_probability, X, Y))
    return c1 * np.abs(weights).sum() + c2 * weights @ weights - likelihood


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"c2": 0.01},
        {"algorithm": "lbfgs", "c1": 0.1, "c2": 0.1, "all_possible_transitions": True},
        {"c1": 0.5, "c2": 0},
        {"c1": 0.3},
        {"all_possible_states": True},
        {"all_possible_states": True, "all_possible_transitions": True, "min_freq": -1e6},
        {"min_freq": 3},
        {"min_freq": 2, "all_possible_states": True, "all_possible_transitions": True},
    ],
    ids=str,
)
def test_the_same_parameters_mean_the_same_problem(peer, parameters):
    ours, theirs = CRF(**{"min_freq": 0, **parameters}).fit(X, Y), peer.CRF(**parameters).fit(X, Y)
    assert loss(ours) == pytest.approx(loss(theirs), rel=1e-3)
    c1, c2 = parameters.get("c1", 0), parameters.get("c2", 1)
    assert penalised_loss(ours, c1, c2) == pytest.approx(loss(ours), rel=1e-4)
    assert ours.classes_ == theirs.classes_
    if not c1:
        assert ours.state_features_.keys() == theirs.state_features_.keys()
        assert ours.transition_features_.keys() == theirs.transition_features_.keys()
        assert sorted(ours.attributes_) == sorted(theirs.attributes_)
        assert ours.num_attributes_ == theirs.num_attributes_


def test_weights_and_predictions_match(peer):
    ours, theirs = CRF(min_freq=0, delta=1e-7).fit(X, Y), peer.CRF(delta=1e-9).fit(X, Y)
    assert ours.state_features_ == pytest.approx(theirs.state_features_, abs=0.01)
    assert ours.transition_features_ == pytest.approx(theirs.transition_features_, abs=0.01)
    assert ours.score(TEST_X, TEST_Y) == theirs.score(TEST_X, TEST_Y)
    for data in (TEST_X, TEST_X[:1], [], [[]]):
        found, wanted = ours.predict(data), theirs.predict(data)
        assert (found.shape, found.dtype, found.tolist()) == ((len(data),), object, wanted.tolist())
        found, wanted = ours.predict_marginals(data), theirs.predict_marginals(data)
        assert found.shape == (len(data),)
        for tokens, others in zip(found, wanted, strict=True):
            assert list(tokens) == [pytest.approx(token, abs=0.005) for token in others]


def test_single_forms_and_nbest(crf):
    assert [crf.predict_single(x) for x in TEST_X] == crf.predict(TEST_X).tolist()
    wanted = [pytest.approx(token, abs=1e-6) for token in crf.predict_marginals(TEST_X)[3]]
    assert crf.predict_marginals_single(TEST_X[3]) == wanted
    for tokens, ranking in zip(TEST_X, crf.predict_nbest(TEST_X, 7), strict=True):
        labellings, probabilities = zip(*ranking, strict=True)
        assert len(ranking) == min(7, 5 ** len(tokens))
        assert labellings[0] == crf.predict_single(tokens)
        assert list(labellings) == [labels for labels, _ in crf.predict_nbest_single(tokens, 7)]
        logs = [crf.model_.log_probability(tokens, labels) for labels in labellings]
        np.testing.assert_allclose(probabilities, np.exp(logs), atol=1e-5)


def test_l2sgd_reaches_the_minimum(peer):
    minimum = loss(peer.CRF("lbfgs", c2=0.5).fit(X, Y))
    assert loss(CRF("l2sgd", 0, c2=0.5).fit(X, Y)) == pytest.approx(minimum, rel=1e-3)


def test_the_perceptron_is_as_accurate(peer):
    """The order of the sequences moves either side's accuracy by about 0.0025.

    CRFsuite shuffles them and takes no seed, so the means of many orders are compared.
    """
    held_out = make_dicts(1000, seed=1, labels=5, noise=0.03)
    random = np.random.default_rng(0)
    orders = [random.permutation(len(X)) for _ in range(16)]
    corpora = [([X[i] for i in order], [Y[i] for i in order]) for order in orders]
    ours, theirs = (
        np.mean([kind("ap").fit(*corpus).score(*held_out) for corpus in corpora])
        for kind in (CRF, peer.CRF)
    )
    assert ours == pytest.approx(theirs, abs=0.006)


def test_a_subclass_whose_signature_hides_the_parameters():
    class Strict(CRF):
        def __init__(self):
            super().__init__(c2=10, all_possible_transitions=True)

    assert loss(Strict().fit(X, Y)) == loss(CRF(c2=10, all_possible_transitions=True).fit(X, Y))


def test_labels_keep_their_order_and_the_first_wins_a_tie(peer, tmp_path):
    sequences, labels = [[["in"], ["Oslo"]]], [["O", "B-LOC"]]
    CRF(model_filename=tmp_path / "model").fit(sequences, labels)
    for estimator in (peer.CRF().fit(sequences, labels), CRF(model_filename=tmp_path / "model")):
        assert estimator.classes_ == ["O", "B-LOC"]
        assert list(estimator.predict_marginals_single([["thanks"]])[0]) == ["O", "B-LOC"]
        assert estimator.predict_single([["thanks"]]) == ["O"]


def test_labels_from_a_windows_file_come_back_as_they_were_given(crf):
    labels = [[label + "\r" for label in some] for some in Y]
    assert CRF().fit(X, labels).score(X, labels) == crf.score(X, Y)


def test_other_spellings_that_the_peer_takes(peer):
    theirs = peer.CRF("averaged-perceptron", max_iterations=3.0, num_memories=None)
    ours = CRF().set_params(**theirs.get_params()).fit(X, Y)
    assert ours.state_features_ == CRF("ap", max_iterations=3).fit(X, Y).state_features_
    names = [["word:w1", "bias"], ["word:w2"]]
    assert ours.predict_single([dict.fromkeys(names[0]).keys(), deque(names[1])]) == (
        ours.predict_single(names)
    )
    assert utils.flatten([["a"], [], ["b", "c"]]) == ["a", "b", "c"]


def test_no_penalty_at_all(peer):
    ours, theirs = (kind(c1=0, c2=0).fit(X, Y) for kind in (CRF, peer.CRF))
    assert loss(ours) <= 1.001 * loss(theirs)


def test_an_iteration_budget_is_silent(capsys, recwarn):
    assert len(CRF(max_iterations=2).fit(X, Y).training_log_.iterations) == 2
    assert not recwarn.list
    assert capsys.readouterr() == ("", "")


def test_verbose_with_a_dev_set(capsys):
    fitted = CRF(verbose=True).fit(X, Y, X_dev=TEST_X, y_dev=TEST_Y)
    lines, log = capsys.readouterr().out.splitlines(), fitted.training_log_
    accuracy = fitted.score(TEST_X, TEST_Y)
    assert len(lines) == len(log.iterations)
    assert log.last_iteration["item_accuracy_float"] == pytest.approx(accuracy)
    assert lines[-1].endswith(f"dev_accuracy={accuracy:.4f}")
    with pytest.raises(OptionError, match="both X_dev and y_dev"):
        CRF().fit(X, Y, X_dev=TEST_X)


def test_a_sample_weight_is_a_number_of_copies(crf):
    weights = [number % 3 for number in range(len(X))]
    copies = [
        [item for item, n in zip(data, weights, strict=True) for _ in range(n)] for data in (X, Y)
    ]
    weighted, repeated = CRF().fit(X, Y, sample_weight=weights), CRF().fit(*copies)
    assert loss(weighted) == pytest.approx(loss(repeated), rel=3e-4)
    assert weighted.state_features_.keys() == repeated.state_features_.keys()
    assert crf.score(X, Y, sample_weight=weights) == pytest.approx(crf.score(*copies))


def test_warm_start(crf):
    resumed = pickle.loads(pickle.dumps(crf)).set_params(max_iterations=1, warm_start=True)
    assert loss(resumed.fit(X, Y)) <= 1.01 * loss(crf)
    assert loss(clone(resumed).fit(X, Y)) > 1.05 * loss(crf)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"algorithm": "sgd"}, "algorithm must be one of lbfgs, l2sgd, ap, pa, arow"),
        ({"algorithm": "ap", "c2": 1}, "'ap' does not take c2"),
        ({"algorithm": "l2sgd", "c1": 1}, "'l2sgd' does not take c1"),
        ({"c1": -1}, "c1 must be at least 0"),
        ({"c2": "one"}, "c2 must be a number"),
        ({"trainer_cls": Trainer, "warm_start": True}, "takes no template"),
        ({"n_jobs": 0}, "n_jobs must be"),
    ],
)
def test_what_cannot_be_honoured_is_refused(parameters, message):
    with pytest.raises(OptionError, match=message):
        CRF(**parameters).fit(X, Y)


def test_the_peers_own_parameters_are_accepted(peer, crf):
    assert loss(CRF(**peer.CRF(epsilon=1e-3, num_memories=20).get_params()).fit(X, Y)) == loss(crf)


def test_before_fit():
    for name in ("classes_", "tagger_", "size_", "state_features_", "training_log_"):
        assert getattr(CRF(), name) is None
    assert CRF().modelfile.name is None
    assert repr(CRF(c1=0.5)) == "CRF(c1=0.5)"
    with pytest.raises(NotFittedError):
        CRF().predict(X)


def test_model_filename(peer, crf, tmp_path):
    path = str(tmp_path / "old.crfsuite")
    theirs = peer.CRF(model_filename=path).fit(X, Y)
    old = CRF(model_filename=path)
    assert old.predict(TEST_X).tolist() == theirs.predict(TEST_X).tolist()
    assert old.state_features_ == pytest.approx(theirs.state_features_, abs=1e-6)
    CRF(model_filename=tmp_path / "new").fit(X, Y)
    assert CRF(model_filename=tmp_path / "new").state_features_ == crf.state_features_
    assert formats.format_of(tmp_path / "new") == "pycrfpp"


@pytest.mark.parametrize("name", ["new.crfsuite", "shipped"])
def test_a_model_file_for_crfsuite_is_written_in_its_format(peer, crf, tmp_path, name):
    peer.CRF(model_filename=str(tmp_path / "shipped")).fit(X[:5], Y[:5])
    assert CRF(model_filename=tmp_path / name).fit(X, Y).modelfile.name == str(tmp_path / name)
    theirs = peer.CRF(model_filename=str(tmp_path / name))
    assert theirs.predict(TEST_X).tolist() == crf.predict(TEST_X).tolist()


def test_modelfile_is_made_when_asked_for_and_goes_with_its_model(peer, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    fitted = CRF().fit(X, Y)
    assert fitted.modelfile and fitted.tagger_.tag(X[0]) == fitted.predict_single(X[0])
    assert not list(tmp_path.iterdir())
    theirs = peer.CRF(model_filename=fitted.modelfile.name)
    assert theirs.predict(TEST_X).tolist() == fitted.predict(TEST_X).tolist()
    assert theirs.size_ == fitted.size_
    fitted.set_params(keep_tempfiles=True).fit(X, Y)
    assert not list(tmp_path.iterdir())
    name = fitted.modelfile.name
    del fitted
    assert formats.format_of(name) == "crfsuite"


def test_a_trainer_cls_gets_the_data_and_the_log(crf):
    class Counting(Trainer):
        def on_iteration(self, log, info):
            seen.append(info["item_accuracy_float"])

    seen = []
    fitted = CRF(trainer_cls=Counting, verbose=True).fit(X, Y, TEST_X, TEST_Y)
    assert fitted.state_features_ == crf.state_features_
    assert len(seen) == len(fitted.training_log_.iterations)
    assert seen[-1] == fitted.score(TEST_X, TEST_Y)


def test_the_peers_pickles_convert(peer):
    theirs = pickle.loads(pickle.dumps(peer.CRF(c1=0.1, period=5).fit(X, Y, TEST_X, TEST_Y)))
    data = pickle.dumps(CRF.from_sklearn_crfsuite(theirs))
    assert b"sklearn_crfsuite" not in data and b"pycrfsuite" not in data
    ours = pickle.loads(data)
    assert ours.get_params().items() >= theirs.get_params().items()
    assert ours.predict(TEST_X).tolist() == theirs.predict(TEST_X).tolist()
    assert ours.training_log_.last_iteration.items() <= theirs.training_log_.last_iteration.items()


def test_pickling_and_no_temporary_files(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    fitted = CRF(n_jobs=2).fit(iter(X), iter(Y))
    size, wanted = len(pickle.dumps(fitted)), fitted.predict(TEST_X).tolist()
    assert fitted.state_features_
    assert len(pickle.dumps(fitted)) == size
    assert not list(tmp_path.iterdir())
    joblib.dump(fitted, tmp_path / "crf")
    for mode in (None, "r"):
        assert joblib.load(tmp_path / "crf", mmap_mode=mode).predict(TEST_X).tolist() == wanted


def test_grid_search_over_a_pipeline():
    pipeline = make_pipeline(FunctionTransformer(list), CRF(max_iterations=100))
    scorer = make_scorer(metrics.flat_f1_score, average="weighted", labels=["L0", "L1", "L2"])
    search = GridSearchCV(
        pipeline, {"crf__c2": [1e4, 0.1]}, scoring=scorer, cv=3, error_score="raise"
    )
    with joblib.parallel_config("threading", n_jobs=2):
        search.fit(X, Y)
    assert search.best_params_ == {"crf__c2": 0.1}
    assert search.predict(TEST_X).tolist() == CRF(c2=0.1).fit(X, Y).predict(TEST_X).tolist()


def test_cross_validation_of_lists_and_of_a_stacked_matrix():
    predicted = cross_val_predict(CRF(), X, np.array(Y, dtype=object), cv=2)
    scores = cross_val_score(CRF(), X, Y, cv=2, scoring=scorers.sequence_accuracy)
    assert scores.mean() == pytest.approx(metrics.sequence_accuracy_score(Y, predicted))
    rows = np.random.default_rng(0).normal(size=(400, 3))
    data = Stacked(rows, [10] * 40), Stacked(np.where(rows[:, 1] > 0, "up", "down"), [10] * 40)
    assert cross_val_score(CRF(), *data, cv=2).min() > 0.9


def test_a_template():
    corpus = make_corpus()
    rows = [[row[:-1] for row in sequence] for sequence in corpus]
    labels = [[row[-1] for row in sequence] for sequence in corpus]
    everything = {"all_possible_states": True, "all_possible_transitions": True}
    fitted = clone(CRF(template=Template(TEMPLATE), c2=0.5, **everything)).fit(rows, labels)
    model = train(Template(TEMPLATE), corpus, c=1)
    assert loss(fitted) == pytest.approx(model.training["objective"], rel=1e-4)
    assert fitted.predict(rows).tolist() == model.tag_many(rows)
    assert len(fitted.transition_features_) == 9
    assert ("U0:w1", "L1") in fitted.state_features_


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("flat_accuracy_score", {}),
        ("flat_precision_score", {"average": "macro"}),
        ("flat_recall_score", {"average": "weighted"}),
        ("flat_f1_score", {"average": "micro", "labels": ["L1", "L2"]}),
        ("flat_fbeta_score", {"beta": 2, "average": "macro"}),
        ("flat_classification_report", {"labels": ["L2", "L1"], "digits": 3}),
        ("sequence_accuracy_score", {}),
    ],
)
def test_metrics(peer, crf, name, options):
    theirs = getattr(pytest.importorskip("sklearn_crfsuite.metrics"), name)
    ours, predicted = getattr(metrics, name), crf.predict(TEST_X)
    assert ours(TEST_Y, predicted, **options) == theirs(TEST_Y, predicted, **options)
    with pytest.raises(DataError, match=r"sequence 0 has \d+ gold labels but \d+ predicted"):
        ours(TEST_Y[::-1], predicted, **options)


def test_crfsuite_is_not_imported():
    code = "import sys, pycrfpp.sklearn; sys.exit('pycrfsuite' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], timeout=120).returncode == 0


def test_fit_leaves_the_warning_filters_alone_while_it_runs():
    """They belong to the whole process, so a change would reach other threads."""
    before, during = warnings.filters[:], []

    def sequences():
        during.extend(warnings.filters)
        yield [["a"], ["b"]]

    CRF(max_iterations=1).fit(sequences(), [["A", "B"]])
    assert during == before


def test_no_feature_is_dropped_unless_min_freq_is_given():
    sequences, labels = [[{"logp": -1.0, "bias": 1}, {"logp": -5.0, "bias": 1}]] * 20, ["AB"] * 20
    assert {("logp", "A"), ("logp", "B")} <= CRF().fit(sequences, labels).state_features_.keys()
    assert CRF(min_freq=0).fit(sequences, labels).attributes_ == ["bias"]


def test_folds_whose_sequences_are_equally_long():
    sequences = [[["a"], ["b"]]] * 4 + [[["a"]], [["a"], ["b"], ["a"]]] * 2
    labels = [[token[0].upper() for token in sequence] for sequence in sequences]
    assert cross_val_predict(CRF(), sequences, labels, cv=2).tolist() == labels


@pytest.mark.parametrize("score", [metrics.flat_accuracy_score, metrics.sequence_accuracy_score])
def test_flat_lists_are_not_scored_by_their_letters(score):
    for gold, predicted in [
        (["B-PER", "O"], ["B-LOC", "O"]),
        (["B-PER", "O"], [["B-PER"], ["O"]]),
        ([["B", "O"]], ["B", "O"]),
        (np.array([0, 1]), np.array([0, 1])),
    ]:
        with pytest.raises(DataError, match="need a list for each sequence"):
            score(gold, predicted)
    assert score(["BME", "S"], [["B", "M", "E"], ["S"]]) == 1


def test_labels_as_bytes_get_their_true_score(crf):
    labels = [[label.encode() for label in some] for some in Y]
    fitted = CRF().fit(X, labels)
    assert fitted.score(X, labels) == crf.score(X, Y)
    assert scorers.sequence_accuracy(fitted, X, labels) == scorers.sequence_accuracy(crf, X, Y) > 0
    found = metrics.flat_f1_score(labels, fitted.predict(X), labels=[b"L1"], average="macro")
    assert found == metrics.flat_f1_score(Y, crf.predict(X), labels=["L1"], average="macro")


def test_another_model_filename_means_another_model(tmp_path):
    def saved(name, label):
        CRF(model_filename=tmp_path / name).fit([[["a"]]], [[label]])
        return tmp_path / name

    estimator = CRF().fit([[["a"]]], [["fitted"]])
    assert estimator.set_params(model_filename=saved("first", "A")).classes_ == ["A"]
    assert estimator.predict_marginals_single([["a"]]) == [{"A": 1}]
    estimator.model_filename = saved("second", "B")
    assert estimator.predict_marginals_single([["a"]]) == [{"B": 1}]
    assert estimator.set_params(model_filename=saved("second", "C")).classes_ == ["C"]
    (tmp_path / "second").unlink()
    assert pickle.loads(pickle.dumps(estimator)).classes_ == ["C"]
    with pytest.raises(NotFittedError, match="third does not exist"):
        estimator.set_params(model_filename=tmp_path / "third").predict([[["a"]]])
    assert estimator.set_params(model_filename=None).classes_ == ["C"]


def test_sequences_and_labels_from_one_generator_that_refills_both(crf):
    def pairs(sequence=[], labels=[]):  # noqa: B006
        for sequence[:], labels[:] in zip(X, Y, strict=True):
            yield sequence, labels

    first, second = tee(pairs())
    assert crf.score((x for x, _ in first), (y for _, y in second)) == crf.score(X, Y)
