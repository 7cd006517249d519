"""Training on a cluster gives the model of local training."""

import gc
import gzip
import json
import os
import signal
import time
from itertools import chain

import numpy as np
import pytest

import pycrfpp
from pycrfpp import DataError, FileError, OptionError, Template, TemplateError
from tests.helpers import TEMPLATE, UNDER_WINE, as_text, make_corpus
from tests.reference import Reference

dask = pytest.importorskip("dask")

WITH_EDGES = Template(TEMPLATE + "B1:%x[0,1]\nU4:%x[0,0]/%x[0,1]\n")


def train(data, labels=None, template=WITH_EDGES, **options):
    return pycrfpp.train(template, data, labels, **options)


def assert_alike(spread, local):
    assert spread.labels == local.labels
    for name in ("sequences", "tokens"):
        assert spread.training[name] == local.training[name]
    assert spread.training["objective"] == pytest.approx(local.training["objective"], rel=1e-3)
    if not local.training["options"]["l1_ratio"]:  # L1 drops the features that end at zero
        assert list(spread.parameters.states) == list(local.parameters.states)
        assert list(spread.parameters.edges) == list(local.parameters.edges)
        cells = [model.parameters.weights.cells() for model in (spread, local)]
        np.testing.assert_array_equal(*cells)


def as_dicts(corpus):
    def features(word, kind, _):
        return {"word": word, "kind": kind, "size": len(word) / 3}

    sequences = [[features(*row) for row in rows] for rows in corpus]
    return sequences, [[row[-1] for row in rows] for rows in corpus]


@pytest.mark.parametrize(
    "options",
    [{}, {"cutoff": 3}, {"l1_ratio": 1.0}, {"sparse": True}, {"pair_cutoff": 3, "l1_ratio": 0.5}],
    ids=str,
)
def test_one_file_gives_the_local_model(client, corpus, path, options):
    model = train(path, client=client, **options)
    assert_alike(model, train(path, **options))
    objective = Reference(model).objective(corpus, l1_ratio=options.get("l1_ratio", 0))
    assert model.training["objective"] == pytest.approx(objective, rel=1e-5)


def first_steps(data, labels=None, solver="lbfgs", **options):
    """Three iterations show any difference in the data, the loss, its gradient or its curvature."""
    with pytest.warns(pycrfpp.ConvergenceWarning):
        return train(data, labels, max_iterations=3, solver=solver, **options)


def assert_same_steps(spread, local):
    assert_alike(spread, local)
    values = [model.parameters.weights.values for model in (spread, local)]
    np.testing.assert_allclose(*values, atol=1e-3)


def test_many_files_of_which_some_are_gzipped_or_empty(client, corpus, tmp_path):
    texts = [as_text(corpus[start : start + 60]).encode() for start in range(0, 300, 60)]
    texts = [b"", gzip.compress(texts[0]), texts[1].rstrip(), b"\n\n", *texts[2:]]
    paths = [tmp_path / str(number) for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text)
    assert_same_steps(first_steps(paths, client=client), first_steps(corpus))


def as_conllu(corpus):
    return "".join(
        "# a comment\n"
        + "".join(
            f"{n}\t{w}\t{c}\t{label}\t_\t_\t0\t_\t_\t_\n" for n, (w, c, label) in enumerate(rows, 1)
        )
        + "\n"
        for rows in corpus
    )


def as_spreadsheet(corpus):
    return "word,class,label\n" + as_text(corpus, ",").replace("\n\n", "\n,,\n")


def as_reordered(corpus):
    text = as_text([[[y, w, c] for w, c, y in rows] for rows in corpus])
    return ("label\tword\tclass\n" + text.replace("\n\n", "\n\n# sent_id = 1\n")).encode()


def as_json_lines(corpus):
    keys = "words", "classes", "labels"
    objects = (dict(zip(keys, zip(*rows, strict=True), strict=True)) for rows in corpus)
    return "\n".join(map(json.dumps, objects)).encode()


@pytest.mark.parametrize(
    ("write", "options"),
    [
        (lambda corpus: as_text(corpus).replace("\n", "\r\n").encode("utf-8-sig"), {}),
        (lambda corpus: as_text(corpus).encode("utf-16"), {"encoding": "utf-16"}),
        (lambda corpus: as_spreadsheet(corpus).encode(), {"delimiter": "comma", "header": True}),
        (lambda corpus: as_conllu(corpus).encode(), {"conllu": "upos"}),
        (as_reordered, {"columns": "word,class", "label": "label"}),
        (as_json_lines, {"layout": "jsonl", "columns": "words,classes"}),
    ],
    ids=["windows", "utf-16", "csv", "conllu", "chosen columns", "jsonl"],
)
def test_every_dialect(client, corpus, tmp_path, write, options):
    (tmp_path / "data").write_bytes(write(corpus))
    assert_same_steps(first_steps(tmp_path / "data", client=client, **options), first_steps(corpus))


def test_weights_partial_labels_dev_set_and_scratch(client, corpus, tmp_path):
    blurred = [
        [[w, c, {"w5": "?", "w6": "L0|L1"}.get(w, y)] for w, c, y in rows] for rows in corpus
    ]
    (tmp_path / "data").write_text(as_text(blurred))
    options = {"unknown": "?", "either": "|", "dev": make_corpus(seed=1), "scratch": tmp_path}
    options["weights"] = np.random.default_rng(0).random(len(corpus)) * 2
    reports = [], []
    spread = first_steps(tmp_path / "data", client=client, progress=reports[0].append, **options)
    assert_same_steps(spread, first_steps(blurred, progress=reports[1].append, **options))
    for figure in ("dev_accuracy", "token_error", "sequence_error"):
        found, expected = (getattr(some[-1], figure) for some in reports)
        assert found == pytest.approx(expected, abs=0.004)
    assert_alike(train(tmp_path / "data", client=client, **options), train(blurred, **options))
    # On Windows a scratch file has a name until it is closed, which is when Dask frees its shard.
    deadline = time.monotonic() + 60 * (os.name == "nt")
    while os.listdir(tmp_path) != ["data"]:
        assert time.monotonic() < deadline
        client.run(gc.collect)
        gc.collect()


def test_feature_dicts_in_memory(client):
    data = as_dicts(make_corpus(3200, words=300))  # enough for three chunks
    options = {"template": None, "cutoff": 2}
    assert_alike(train(*data, client=client, **options), train(*data, **options))


def test_partitions_that_only_the_workers_compute(client, corpus):
    driver = os.getpid()

    @dask.delayed(nout=2)
    def load(start):
        assert os.getpid() != driver
        return as_dicts(make_corpus(300, words=300)[start : start + 75])

    sequences, labels = zip(*map(load, range(0, 375, 75)), strict=True)  # the last one is empty
    spread = first_steps(sequences, labels, template=None, client=client)
    assert_same_steps(spread, first_steps(*as_dicts(corpus), template=None))


def test_a_bag_of_labelled_sequences(client, corpus):
    bag = pytest.importorskip("dask.bag").from_sequence(corpus, npartitions=5)
    assert_same_steps(first_steps(bag, client=client), first_steps(corpus))


def test_a_cluster_that_goes_away(path):
    from bench.cluster import local_client

    with local_client(1) as client, pytest.raises(pycrfpp.Error, match="the cluster failed"):
        train(path, client=client, progress=lambda _: client.close())


def test_vectors(client):
    generator = np.random.default_rng(0)
    vectors = generator.normal(0, 9, (3, 40, 5, 4))  # partition, sequence, token, dimension
    sequences = [
        [[{"v": v, "large": 99 * v[0]} for v in rows] for rows in part] for part in vectors
    ]
    labels = np.where(vectors[..., 0] > vectors[..., 1], "A", "B").tolist()
    parts = [[client.submit(list, part) for part in parts] for parts in (sequences, labels)]
    spread = first_steps(*parts, template=None, client=client)
    local = first_steps(*(list(chain(*parts)) for parts in (sequences, labels)), template=None)
    # With large collinear values, rounding moves the weights in ways that change no probability.
    assert_alike(spread, local)
    marginals = [model.marginals_many(sequences[0]) for model in (spread, local)]
    np.testing.assert_allclose(*marginals, atol=1e-3)
    assert spread.training["vector_sizes"] == local.training["vector_sizes"]
    parts[0][2] = client.submit(list, [[{"v": np.ones(3)}] * 5] * 40)
    with pytest.raises(DataError, match="4 numbers in some of the data, and 3 in the rest"):
        train(*parts, template=None, client=client)


@pytest.mark.parametrize("sparse", [False, True])
def test_a_deep_tree(client, path, monkeypatch, sparse):
    from pycrfpp.distributed import dataset

    class Crowded(dataset.Cluster):
        """Eleven shards of two threads, without as many processes."""

        def __init__(self, client):
            super().__init__(client)
            self._homes, self.shards, self.threads = (self._homes * 11)[:11], 11, 2

    monkeypatch.setattr(dataset, "Cluster", Crowded)
    spread = first_steps(path, client=client, sparse=sparse)
    assert_same_steps(spread, first_steps(path, sparse=sparse))


def test_a_shard_gets_only_the_rows_that_it_uses(client, tmp_path):
    from pycrfpp.distributed import shard

    paths = [tmp_path / name for name in "abc"]
    for path, words in zip(paths, ["pppq", "qrst", "uuuu"], strict=True):
        path.write_text("".join(f"{word} {path.name}\n" for word in words))
    sent, submit = {}, client.submit

    def spy(function, *arguments, **keywords):
        if function is shard.evaluate:
            sent[keywords["workers"][0]] = client.gather(arguments[2]).shape
        return submit(function, *arguments, **keywords)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(client, "submit", spy)
        first_steps(paths, template=Template("U:%x[0,0]"), client=client)
    assert [sent[worker] for worker in sorted(sent)] == [(2, 3), (4, 3), (1, 3)]


def test_more_workers_than_sequences_and_a_shard_without_features(client, tmp_path):
    (tmp_path / "data").write_text("a X\na X\na Y\n\nbbbbbbbbbb Y\n")
    options = {"template": Template("U:%x[0,0]"), "cutoff": 2}
    data = tmp_path / "data"
    assert_alike(train(data, client=client, **options), train(data, **options))


def test_a_warm_start_resumes(client, path):
    local = train(path)
    resumed = first_steps(path, client=client, warm_start=local)
    assert resumed.training["objectives"][0] <= local.training["objective"] * (1 + 1e-6)


kills = pytest.mark.skipif(
    UNDER_WINE, reason="wine may keep a killed process's sockets open, and Dask then hangs"
)


def kill_worker(client, number):
    address, process = sorted(client.run(os.getpid).items())[number]
    os.kill(process, signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
    return address


@kills
@pytest.mark.parametrize(("victim", "solver"), [(0, "lbfgs"), (2, "auto")])
def test_a_killed_worker_costs_only_time(client, path, victim, solver):
    client.wait_for_workers(3, timeout=120)
    killed = []

    def kill(progress):
        if progress.iteration == 2:
            killed.append(kill_worker(client, victim))

    unharmed = first_steps(path, client=client, solver=solver, progress=lambda _: None)
    model = first_steps(path, client=client, solver=solver, progress=kill)
    assert killed[0] not in client.nthreads()
    assert model.training["objectives"] == unharmed.training["objectives"]
    values = [each.parameters.weights.values for each in (model, unharmed)]
    np.testing.assert_array_equal(*values)
    client.wait_for_workers(3, timeout=120)


@kills
def test_a_shard_is_not_rebuilt_from_a_changed_file(client, path, tmp_path):
    (tmp_path / "data").write_text(path.read_text())

    def change_and_kill(_):
        (tmp_path / "data").write_text(path.read_text().replace("w1", "v1"))
        kill_worker(client, 1)

    with pytest.raises(DataError, match="the training data changed"):
        train(tmp_path / "data", client=client, progress=change_and_kill)
    client.wait_for_workers(3, timeout=120)


@pytest.mark.parametrize("share", [0.0, 0.5, 0.99])
@pytest.mark.parametrize("row", [b"only two", b"w\0 c L0"])
def test_a_bad_row_is_reported_as_locally(client, corpus, tmp_path, share, row):
    lines = as_text(corpus).encode().split(b"\n")
    lines.insert(at := 1 + int(share * len(lines)), row)
    (tmp_path / "data").write_bytes(b"\r\n".join([*lines, row]))
    with pytest.raises(DataError) as local:
        train(tmp_path / "data")
    with pytest.raises(DataError) as spread:
        train(tmp_path / "data", client=client)
    assert str(spread.value) == str(local.value)
    assert str(spread.value).startswith(f"{tmp_path / 'data'}:{at + 1}: ")


def test_a_mark_of_utf8_counts_for_every_shard(client, corpus, tmp_path):
    (tmp_path / "data").write_text(as_text([*corpus, [["crème", "c", "L0"]]]), "utf-8-sig")
    with pytest.raises(DataError, match=r"data:1: .* would be read as cp1252"):
        train(tmp_path / "data", client=client, encoding="cp1252")


def test_a_header_that_nobody_mentioned(client, corpus, tmp_path):
    (tmp_path / "data").write_text(as_text([[["word", "class", "label"]], *corpus]))
    with pytest.raises(DataError, match=r"data:1: .* seems to be a header"):
        train(tmp_path / "data", client=client)
    assert "label" in first_steps(tmp_path / "data", client=client, verbatim=True).labels


def test_a_whole_shard_of_another_width_is_refused(client, corpus, tmp_path):
    paths = [tmp_path / name for name in "abc"]
    for path, separator in zip(paths, [" ", " ", " x "], strict=True):
        path.write_bytes(gzip.compress(as_text(corpus, separator).encode()))
    with pytest.raises(DataError, match=r"c:1: .* has 5 columns, but the other rows have 3"):
        train(paths, client=client)


def test_a_bad_token_names_its_partition(client):
    sequences = [client.submit(list, [[{"x": value}]]) for value in (1.0, float("nan"))]
    labels = [client.submit(list, [["A"]])] * 2
    with pytest.raises(DataError, match="partition 1: sequence 0, token 0"):
        train(sequences, labels, template=None, client=client)
    with pytest.raises(DataError, match="2 partitions"):
        train(sequences, [["A"]], template=None, client=client)


def test_refusals(client, path, tmp_path):
    (tmp_path / "empty").touch()
    for error, message, data, options in [
        (OptionError, "mira .* cannot be distributed", path, {"algorithm": "mira"}),
        (OptionError, "perceptron .* cannot be distributed", path, {"algorithm": "perceptron"}),
        (OptionError, "standard input", "-", {}),
        (OptionError, "not a regular file", tmp_path, {}),
        (OptionError, "distributed.Client", path, {"client": "an address"}),
        (FileError, "missing on a worker", tmp_path / "missing", {}),
        (FileError, "cannot write in", path, {"scratch": tmp_path / "missing"}),
        (DataError, "empty: the training data is empty", tmp_path / "empty", {}),
        (DataError, "300 sequences but 2 weights", path, {"weights": [1, 2]}),
        (TemplateError, "label", path, {"template": Template("U:%x[0,2]")}),
    ]:
        with pytest.raises(error, match=message):
            train(data, **{"client": client} | options)


def test_the_scheme_of_the_labels_is_checked_and_recorded(client):
    data = [[["to", "O"], ["Ann", "I-x"], ["Bob", "B-x"]]] * 8
    with pytest.raises(OptionError, match="in the IOB1 scheme"):
        train(data, template="words", scheme="BIO", client=client)
    assert train(data, template="words", client=client).training["label_scheme"] == "IOB1"


def test_a_model_of_a_given_size(client, path, corpus, tmp_path):
    model = train(path, client=client, megabytes=0.004, dev=corpus[:50])
    model.save(tmp_path / "model")
    assert 3000 < (tmp_path / "model").stat().st_size <= 4000
    assert pycrfpp.evaluate(model, corpus).token_accuracy > 0.8
