"""Inspection, explanations, plots and pruning."""

import io
import json
import sys

import numpy as np
import pytest

import pycrfpp
from pycrfpp import Template
from tests.helpers import TEMPLATE, as_text, make_corpus, random_model, run
from tests.reference import Reference

CORPUS = make_corpus(40, longest=5)
EDGES = TEMPLATE + "B1:%x[0,1]\n"


@pytest.fixture(scope="module", params=["dense", "sparse"])
def model(request):
    model = random_model(EDGES, CORPUS, 3)
    return model if request.param == "dense" else pycrfpp.prune(model, threshold=1)


def test_inspect(model):
    reference, found = Reference(model), pycrfpp.inspect(model, top=4)
    assert found.facts["nonzero_weights"] == np.count_nonzero(reference.weights)
    assert found.facts["node_features"] == len(reference.states)
    for column, label in enumerate(model.labels):
        weights = {
            n.decode(): reference.states[row, column] for n, row in reference.state_ids.items()
        }
        assert found.strongest[label] == sorted(weights.items(), key=lambda item: -item[1])[:4]
    matrix = reference.edges[reference.edge_ids[b"B"]]
    np.testing.assert_array_equal(pycrfpp.transitions(model), matrix)
    steps = sorted((matrix[a, b], f"L{a}", f"L{b}") for a in range(3) for b in range(3))
    assert found.unlikeliest == [(a, b, weight) for weight, a, b in steps[:4]]
    assert found.likeliest == [(a, b, weight) for weight, a, b in steps[::-1][:4]]
    strict = model.constrained(forbid=[steps[-1][1:]])
    assert pycrfpp.inspect(strict, top=3).likeliest == found.likeliest[1:]
    assert pycrfpp.inspect(strict).facts["constraints"] == 1


def test_inspect_a_model_without_transitions():
    model = pycrfpp.train(Template("U:%x[0,0]"), [[["a", "A"], ["b", "B"]]])
    found = pycrfpp.inspect(model)
    assert [name for name, _ in found.strongest["A"]] == ["U:a"]
    assert found.likeliest == found.unlikeliest == []
    assert "strongest" not in str(pycrfpp.inspect(model, top=0))


def test_an_explanation_adds_up_to_the_difference_of_two_scores(model):
    reference = Reference(model)
    for rows in CORPUS[:10]:
        scores, marginals = reference.labellings(rows), model.marginals(rows)
        best = max(scores, key=scores.get)
        for token, found in enumerate(pycrfpp.explain(model, rows, top=None)):
            rival = max({0, 1, 2} - {best[token]}, key=marginals[token].__getitem__)
            assert (found.label, found.rival) == (f"L{best[token]}", f"L{rival}")
            assert found.probability == marginals[token, best[token]]
            margin = scores[best] - scores[(*best[:token], rival, *best[token + 1 :])]
            assert found.margin == pytest.approx(margin, abs=1e-4)
            assert sum(figure for _, figure in found.features) == pytest.approx(margin, abs=1e-4)
            for name, figure in found.features:
                if name.startswith("U"):
                    row = reference.states[reference.state_ids[name.encode()]]
                    assert figure == pytest.approx(row[best[token]] - row[rival], abs=1e-5)
            assert pycrfpp.explain(model, rows, top=2)[token].features == found.features[:2]
    assert pycrfpp.explain(model, []) == []


def test_feature_dicts_with_values_and_vectors():
    tokens = [
        {"word": word, "size": size, "v": np.array([size, 1.0])}
        for word, size in (("a", 2), ("b", -3))
    ]
    model = pycrfpp.train(None, [tokens], [["A", "B"]])
    (found,) = pycrfpp.explain(model, tokens[:1], top=None)
    assert {"word:a", "size"} < dict(found.features).keys()
    assert len(found.features) == 4
    odds = np.log(found.probability / found.rival_probability)
    assert found.margin == pytest.approx(odds, abs=1e-4)
    assert "word:a" in dict(pycrfpp.inspect(model).strongest["A"])
    assert pycrfpp.prune(model).tag(tokens) == ["A", "B"]
    longer = [{"v": np.ones(3)}]
    with pytest.raises(pycrfpp.DataError, match="vector of 2"):
        pycrfpp.explain(model, longer)
    with pytest.raises(pycrfpp.DataError, match="vector of 2"):
        pycrfpp.evaluate(model, [longer], [["A"]])


def test_the_inspect_and_explain_commands(model, tmp_path):
    path, text = tmp_path / "model", as_text(CORPUS).encode()
    model.save(path)
    assert run("pycrfpp", "inspect", path).stdout.decode() == f"{pycrfpp.inspect(model)}\n"
    found = json.loads(run("pycrfpp", "inspect", path, "--json", "--top", 1).stdout)
    assert found["strongest"]["L0"] == [list(pycrfpp.inspect(model).strongest["L0"][0])]
    output = run("pycrfpp", "explain", "-m", path, stdin=text).stdout.decode()
    assert output.startswith(f"<stdin>:1: {' '.join(CORPUS[0][0])}\n")
    assert all(str(each) in output for rows in CORPUS for each in pycrfpp.explain(model, rows))
    lines = run("pycrfpp", "explain", "-m", path, "--mistakes", "--json", stdin=text).stdout
    mistakes = [json.loads(line) for line in lines.splitlines()]
    assert len(mistakes) == sum(pycrfpp.evaluate(model, CORPUS).confusions.values())
    assert all(mistake["label"] != mistake["row"][-1] for mistake in mistakes)


def weights_by_name(model):
    reference = Reference(model)
    named = {name: reference.states[row] for name, row in reference.state_ids.items()}
    return named | {name: reference.edges[row] for name, row in reference.edge_ids.items()}


@pytest.mark.parametrize("threshold", [0, 0.2, 1.5, 100])
def test_pruning_drops_small_weights_but_no_transition(model, threshold):
    pruned = weights_by_name(pycrfpp.prune(model, threshold=threshold))
    for name, weights in weights_by_name(model).items():
        expected = weights * (np.abs(weights) >= (0 if name == b"B" else threshold))
        assert (name in pruned) == expected.any()
        assert (pruned.get(name, 0) == expected).all()


@pytest.mark.parametrize("share", [0, 0.05, 0.5, 1])
def test_pruning_by_share(model, share):
    def squares(model):
        return sum(np.square(w).sum() for name, w in weights_by_name(model).items() if name != b"B")

    lost = 1 - squares(pycrfpp.prune(model, share=share)) / squares(model)
    assert share - 0.015 <= lost <= share + 1e-6


def test_pruning_to_a_size(tmp_path):
    model = random_model(TEMPLATE, make_corpus(300, words=2000), 8).constrained(forbid_end=["L0"])
    for megabytes in (0.005, 0.02):
        pycrfpp.prune(model, megabytes=megabytes).save(tmp_path / "small")
        assert 0.95 * megabytes < (tmp_path / "small").stat().st_size / 1e6 <= megabytes
    assert pycrfpp.inspect(pycrfpp.load(tmp_path / "small")).facts["constraints"] == 1
    assert pycrfpp.inspect(pycrfpp.prune(model, megabytes=5)).facts == pycrfpp.inspect(model).facts
    with pytest.raises(pycrfpp.OptionError, match="alone take"):
        pycrfpp.prune(model, megabytes=0.0001)
    with pytest.raises(pycrfpp.OptionError, match="only one"):
        pycrfpp.prune(model, megabytes=1, share=0.1)


def test_conll2000_prunes_to_a_tenth(real_data, tmp_path):
    folder = real_data / "corpora" / "conll2000"
    whole = pycrfpp.train(folder / "template", folder / "train.txt")
    pycrfpp.prune(whole).save(tmp_path / "small")
    assert (tmp_path / "small").stat().st_size <= 4.5e6
    before, after = (
        pycrfpp.evaluate(model, folder / "test.txt").token_accuracy
        for model in (whole, pycrfpp.load(tmp_path / "small"))
    )
    assert after == pytest.approx(before, abs=0.0005)


def test_the_prune_command(model, tmp_path):
    whole, small = tmp_path / "whole", tmp_path / "small"
    model.save(whole)
    words = ["--threshold", 1.5, "--dev", tmp_path / "dev"]
    (tmp_path / "dev").write_text(as_text(CORPUS))
    output = run("pycrfpp", "prune", whole, small, *words).stdout.decode()
    expected = pycrfpp.prune(model, threshold=1.5)
    assert pycrfpp.inspect(pycrfpp.load(small)) == pycrfpp.inspect(expected)
    assert f"{pycrfpp.evaluate(expected, CORPUS).token_accuracy:.2%}" in output.splitlines()[2]
    assert b"also an input" in run("pycrfpp", "prune", whole, whole, check=False).stderr


AWKWARD = ["$", "$\\nonsense$", "<b>", "PRP$", "a$b$c"]


@pytest.fixture(scope="module")
def awkward():
    pytest.importorskip("matplotlib")
    data = [[[f"w{number}", label] for number, label in enumerate(AWKWARD)]] * 3
    return pycrfpp.train(Template("U:%x[0,0]\nB"), data, dev=data), data


def drawn_texts(figure):
    from xml.etree import ElementTree

    import matplotlib

    file = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(file, format="svg")
    return [text.text for text in ElementTree.fromstring(file.getvalue()).findall(".//{*}text")]


def test_plots_show_the_figures_and_keep_labels_as_text(awkward):
    model = awkward[0].constrained(forbid=[("$", "PRP$")])
    transitions = pycrfpp.plot_transitions(model)
    image = transitions.axes[0].images[0].get_array()
    np.testing.assert_array_equal(image.filled(-np.inf), pycrfpp.transitions(model))
    scores = pycrfpp.evaluate_labels([[*AWKWARD, "$", "$"]], [[*AWKWARD, "PRP$", "PRP$"]])
    confusions = pycrfpp.plot_confusions(scores)
    expected = np.eye(5)
    expected[0, 3] = 2
    np.testing.assert_array_equal(confusions.axes[0].images[0].get_array().filled(0), expected)
    for figure in (transitions, confusions):
        texts = drawn_texts(figure)
        assert [texts.count(label) for label in AWKWARD] == [2] * 5
    top, bottom = (axes.lines[0].get_ydata() for axes in pycrfpp.plot_learning(model).axes)
    assert list(top) == model.training["objectives"]
    assert list(bottom / 100) == pytest.approx(model.training["dev_accuracies"])


def test_a_plot_of_many_labels_shows_some(awkward):
    texts = drawn_texts(pycrfpp.plot_transitions(random_model(TEMPLATE, CORPUS[:2], 200)))
    assert "the 50 strongest of 200 labels" in texts


def test_plots_that_cannot_be_drawn(model, monkeypatch):
    with pytest.raises(pycrfpp.ModelError, match="no record of its training"):
        pycrfpp.plot_learning(model)
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(pycrfpp.Error, match="plots need matplotlib"):
        pycrfpp.plot_transitions(model)


def test_the_commands_save_pictures(awkward, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    awkward[0].save("model")
    run("pycrfpp", "inspect", "model", "--plot-transitions", "a.png", "--plot-learning", "b.pdf")
    run("pycrfpp", "eval", "--plot", "c.svg", stdin=b"a \xff \xff\nb $x$ \xff\n")
    starts = [(tmp_path / name).read_bytes()[:4] for name in ("a.png", "b.pdf", "c.svg")]
    assert starts == [b"\x89PNG", b"%PDF", b"<?xm"]
    result = run("pycrfpp", "eval", "--plot", "test.txt", check=False)
    assert b"must end in .png, .svg, .pdf" in result.stderr


@pytest.mark.parametrize("algorithm", ["crf", "arow"])
def test_the_report_lists_only_the_options_of_the_models_algorithm(algorithm):
    model = pycrfpp.train("words", [[("a", "X"), ("b", "Y")]], algorithm=algorithm)
    report = str(pycrfpp.inspect(model))
    assert ("\ngamma " in report) == (algorithm == "arow")
    assert "pa type" not in report
