"""Labels with parts, against the plain model that gives every label the same scores."""

import pickle
import random
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pycrfpp
from pycrfpp import Model, ModelError, OptionError, Template
from pycrfpp.commands.main import main
from pycrfpp.parameters.label_parts import LabelParts
from pycrfpp.support.threads import Workers
from pycrfpp.training.options import Options
from pycrfpp.training.train import Inputs
from tests import helpers, reference

TEMPLATE = Template("U0:%x[0,0]\nU1:%Suffix[0,0,1]\nU2:%Prefix[0,0,2]\nB\n")
TEMPLATES = {
    "B": TEMPLATE,
    "no-B": Template("U0:%x[0,0]\nU1:%x[-1,0]\n"),
    "B-macro": Template("U0:%x[0,0]\nB\nB1:%x[0,0]\n"),
}
PLAIN = {"B": Template("U0:%x[0,0]\nU1:%x[-1,0]\nB\n")}
CASES, GENDERS = "abcde", "xyz"


def phrases(count, seed=0):
    """An adjective agrees with its noun, whose stem shows the gender and whose ending the case."""
    generator, corpus = random.Random(seed), []
    for _ in range(count):
        case, gender = generator.choice(CASES), generator.choice(GENDERS)
        noun = [f"{gender}{generator.randrange(3)}{case}", f"noun:{case}:{gender}"]
        adjectives = [["big", f"adj:{case}:{gender}"]] * generator.randrange(3)
        corpus.append([*adjectives, noun, [".", "stop"]])
    return corpus


def trained(data=None, template=TEMPLATE, **options):
    return pycrfpp.train(template, data or phrases(80), **{"label_parts": ":", **options})


def flattened(model):
    """Return the model with no parts, by a sum that shares no code with the package."""
    parameters, count = model.parameters, len(model.labels)
    matrix = parameters.weights.matrix()
    scores = matrix[:, :count].copy()
    for column, part in enumerate(parameters.label_parts.names, count):
        for number, label in enumerate(model.labels):
            scores[:, number] += matrix[:, column] * (part in label.split(":"))
    return Model(replace(parameters, weights=parameters.weights.of(scores), label_parts=None))


def assert_same_answers(model, expected):
    for rows in phrases(6, seed=1):
        words = [row[0] for row in rows]
        assert model.tag(words) == expected.tag(words)
        order = [expected.labels.index(label) for label in model.labels]
        assert_allclose(model.marginals(words), expected.marginals(words)[:, order], atol=1e-5)


@pytest.fixture(scope="module")
def model():
    return trained()


@pytest.mark.parametrize(
    ("separator", "labels", "parts"),
    [
        (":", ["n:sg:f", "n:pl:f", "adj:f:sg", "sg:sg", "."], {"n", "sg", "f"}),
        ("|", ["Case=Nom|Num=Sg", "Case=Nom", "_", "|", "a||b"], {"Case=Nom"}),
        (", ", ["a, b", "a, c", "b,c"], {"a"}),
        ("characters", ["Nčs", "Nčp", "Asč", "Z"], {"1:N", "2:č"}),
        ("-", ["t-a", "t-b"], set()),  # a part that all labels have tells none apart
    ],
)
def test_splitting(separator, labels, parts):
    assert set(LabelParts.of(labels, separator).names) == parts


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("template", [PLAIN["B"], TEMPLATES["no-B"], TEMPLATES["B-macro"]], ids=str)
def test_the_gradient_against_finite_differences(template):
    data, generator = phrases(12), np.random.default_rng(0)
    options = Options(label_parts=":", softmax_margin=0)
    with Workers(1) as workers:
        dataset, _ = Inputs(template, data).read(options, workers)
        layout = dataset.layout
        values = generator.normal(size=len(layout.values)).astype(np.float32)
        gradient = np.empty_like(values)
        found = dataset.loss.evaluate(layout.with_values(values), gradient).value

    def scores(values):
        parameters = dataset.vocabulary.parameters(layout.with_values(values), None)
        return reference.Reference(flattened(Model(parameters)))

    naive = scores(values)
    start = naive.weights.copy()

    def loss(change):
        naive.weights[:] = start + change
        return sum(map(naive.loss, data))

    assert found == pytest.approx(loss(0), rel=1e-5)
    ends = [0, layout.pairs.count, layout.pairs.size] if layout.pairs else [0]
    for first, last in zip(ends, [*ends[1:], len(values)], strict=True):
        direction = np.zeros_like(values)
        direction[first:last] = generator.normal(size=last - first)
        step = 1e-5 * scores(direction).weights  # the scores are linear in the trained weights
        expected = (loss(step) - loss(-step)) / 2e-5
        assert gradient @ direction == pytest.approx(expected, rel=1e-4, abs=1e-4)


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("template", TEMPLATES)
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_both_solvers_reach_one_minimum(template, l1_ratio):
    options = {"template": TEMPLATES[template], "l1_ratio": l1_ratio, "tolerance": 1e-5, "c": 1}
    first, second = (trained(solver=solver, **options) for solver in ("auto", "lbfgs"))
    assert first.training["objective"] == pytest.approx(second.training["objective"], rel=5e-4)
    assert_same_answers(first, flattened(first))


def test_converged_means_within_three_times_the_default_tolerance():
    data = [
        [[word, f"{c}:{int(label[1:]) % 5}:{int(label[1:]) % 7}"] for word, c, label in rows]
        for rows in helpers.make_corpus(300, labels=35, words=500)
    ]
    loose, tight = (trained(data, **options).training for options in ({}, {"tolerance": 1e-4}))
    assert loose["ending"] == tight["ending"] == "converged"
    assert loose["objective"] <= tight["objective"] * (1 + 3 * loose["options"]["tolerance"])


def test_the_distances_between_labels():
    parts = LabelParts.of(["n:sg:f", "n:sg:m", "n:pl:f", "a:pl:m", "."], ":")
    expected = [[0, 1, 1, 3, 3], [1, 0, 2, 2, 3], [1, 2, 0, 2, 3], [3, 2, 2, 0, 2], [3, 3, 3, 2, 0]]
    assert_array_equal(4 * parts.distances(), expected)


def test_the_objective_is_the_softmax_margin_loss():
    """Each sequence is one token, and the model's weights are the trained ones over 1.6."""
    data = [[row] for rows in phrases(40) for row in rows]
    model = trained(data, TEMPLATES["no-B"], c=2, l1_ratio=0.5, tolerance=1e-4)
    costs = 8 * model.parameters.label_parts.distances()
    weights, loss = 1.6 * model.parameters.weights.values, 0
    for ((word, label),) in data:
        scores, right = 1.6 * np.log(model.marginals([word])[0]), model.labels.index(label)
        loss += np.logaddexp.reduce(scores + costs[right]) - scores[right]
    penalty = (np.abs(weights) + weights**2 / 2).sum() / 4
    assert model.training["objective"] == pytest.approx(loss + penalty, rel=1e-4)


def test_parts_carry_over_to_what_training_never_saw():
    """The tag adj:a:x occurs only alone, and so never before the noun that it agrees with."""
    data = [rows for rows in phrases(300) if rows[0][1] != "adj:a:x"] + [[["big", "adj:a:x"]]]
    wanted = ["adj:a:x", "noun:a:x", "stop"]
    assert trained(data, tolerance=1e-4).tag(["big", "x0a", "."]) == wanted
    assert trained(data, label_parts=None).tag(["big", "x0a", "."]) != wanted


def test_the_model_does_not_depend_on_the_threads():
    data = phrases(4000)
    one, two = (trained(data, threads=threads).parameters.weights for threads in (1, 2))
    assert_array_equal(one.values, two.values)


def test_nbest_and_constraints(model):
    plain, words = flattened(model), ["big", "big", "y1c", "."]
    for ours, theirs in zip(model.nbest(words, 6), plain.nbest(words, 6), strict=True):
        assert ours == (theirs[0], pytest.approx(theirs[1], rel=1e-4))
    forbidden = [("adj:c:y", "noun:c:y")]
    ours, theirs = (each.constrained(forbid=forbidden) for each in (model, plain))
    assert ours.tag(words) == theirs.tag(words) != model.tag(words)
    assert_same_answers(ours, theirs)


def test_inspect_and_explain(model):
    plain, words = flattened(model), ["big", "y1c", "."]
    assert_allclose(pycrfpp.transitions(model), pycrfpp.transitions(plain), atol=1e-5)
    ours, theirs = (pycrfpp.inspect(each, top=100) for each in (model, plain))
    for label in model.labels:
        assert dict(ours.strongest[label]) == pytest.approx(dict(theirs.strongest[label]), abs=1e-5)
    assert ours.strongest_for_parts["c"][0][0] == "U1:c"
    assert "strongest features for the part c" in str(ours)
    explained = (pycrfpp.explain(each, words, top=None) for each in (model, plain))
    for ours, theirs in zip(*explained, strict=True):
        assert (ours.label, ours.rival) == (theirs.label, theirs.rival)
        assert dict(ours.features) == pytest.approx(dict(theirs.features), abs=1e-5)


def test_files_and_pickles(model, tmp_path):
    model.save(tmp_path / "model")
    for copy in (pycrfpp.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.parameters.label_parts.names == model.parameters.label_parts.names
        assert_same_answers(copy, model)


@pytest.mark.parametrize("name", ["crfpp", "crfpp-text", "wapiti"])
def test_other_formats_refuse_before_training(name):
    with pytest.raises(ModelError, match="its labels have parts"):
        trained(template=PLAIN["B"], fit_for=name, progress=pytest.fail)


def test_feature_dicts(tmp_path):
    data = phrases(60)
    tokens = [[{"stem": w[0], "ending": w[-1], "length": len(w)} for w, _ in rows] for rows in data]
    labels = [[label for _, label in rows] for rows in data]
    model = pycrfpp.train(None, tokens, labels, label_parts=":", dev=tokens, dev_labels=labels)
    assert model.training["dev_accuracies"][-1] > 0.99
    assert_allclose(model.marginals(tokens[0]), flattened(model).marginals(tokens[0]), atol=1e-5)
    with pytest.raises(ModelError, match="its labels have parts"):
        model.save(tmp_path / "model", "crfsuite")


def test_pruning_and_a_limit_on_size(model, tmp_path):
    pruned = pycrfpp.prune(model, share=0.01)
    assert len(pruned.parameters.weights.values) < len(model.parameters.weights.values)
    assert_same_answers(pruned, flattened(pruned))
    small = trained(phrases(150), megabytes=0.004)
    small.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size <= 4000
    assert pycrfpp.load(tmp_path / "model").tag(["big", "y1c", "."])[0] == "adj:c:y"


def test_merging(model):
    other = trained(phrases(200, seed=2))
    expected = pycrfpp.merge([flattened(model), flattened(other)])
    assert_same_answers(pycrfpp.merge([model, other]), expected)
    with pytest.raises(ModelError, match="split into different parts"):
        pycrfpp.merge([model, flattened(other)])


@pytest.mark.parametrize("template", TEMPLATES)
def test_a_warm_start_has_the_old_scores(template):
    data = phrases(80)
    old = trained(data, TEMPLATES[template])
    plain = trained(data, TEMPLATES[template], label_parts=None, sparse=True)
    for source, separator in ((old, ":"), (old, None), (plain, ":")):
        with Workers(1) as workers:
            inputs = Inputs(TEMPLATES[template], data)
            dataset, _ = inputs.read(Options(label_parts=separator), workers)
        start = dataset.vocabulary.start_from(source.parameters, dataset.layout)
        started = dataset.vocabulary.parameters(dataset.layout.with_values(start), None)
        assert_same_answers(Model(started), source)


def test_partial_labels():
    data = [[[word, "?" if word == "big" else label] for word, label in r] for r in phrases(60)]
    model = trained(data + phrases(60, seed=3), unknown="?")
    assert model.tag(["big", "y1c", "."]) == ["adj:c:y", "noun:c:y", "stop"]


def test_tuning():
    tuning = pycrfpp.tune(TEMPLATE, phrases(150), candidates=[1, 4], folds=2, label_parts=":")
    assert min(tuning.accuracies.values()) > 0.9
    assert tuning.model.parameters.label_parts


def test_the_command(tmp_path):
    data, path = tmp_path / "train.txt", tmp_path / "model"
    data.write_text(helpers.as_text(phrases(40)))
    assert not main(["train", "-q", "--label-parts", "characters", "words", str(data), str(path)])
    assert "1:n" in pycrfpp.load(path).parameters.label_parts.names


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_parts": ""}, "not empty"),
        ({"label_parts": "|"}, r"split at '\|'.*no part in common"),
        ({"algorithm": "mira"}, "needs the algorithm 'crf'"),
        ({"client": object()}, "cannot be distributed"),
        ({"either": ":"}, "must differ"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(OptionError, match=message):
        trained(**options)


@pytest.mark.parametrize(
    ("words", "expected"),
    [([], (1.5, 0.2, 0.015)), (["-c", "1", "--l1-ratio", "0", "-e", "1e-4"], (1, 0, 1e-4))],
)
def test_the_defaults_change_and_given_values_do_not(tmp_path, words, expected):
    data, path = tmp_path / "train.txt", tmp_path / "model"
    data.write_text(helpers.as_text(phrases(40)))
    assert not main(["train", "-q", "--label-parts", ":", *words, "words", str(data), str(path)])
    options = pycrfpp.load(path).training["options"]
    assert (options["c"], options["l1_ratio"], options["tolerance"]) == expected
