"""The comparisons. Each suite yields a header and then the rows of one table."""

import sys
from pathlib import Path
from statistics import median

from bench.interfaces import interfaces
from bench.measure import OURS, cost, measure, module, ratio, run_once

LARGE_TOKENS = 2_000_000


def _client(*arguments):
    return run_once(module("clients", *arguments)).result()


def _learn(session, corpus, algorithm, threads, *options):
    """Return CRF++'s run, our run of the same command, and our model."""
    files = [corpus / "template", session.plain(corpus, "train.txt")]
    words = ["-a", algorithm, "-p", threads, *options, *files]
    name = f"{corpus.name}.{algorithm}.crfpp.{threads}"
    command = [session.oracle / "crf_learn", *words, session.model(name)]
    peer = session.peer(name, command)
    model = session.model(f"{corpus.name}.{algorithm}.ours.{threads}")
    return peer, measure([OURS / "crf_learn", *words, model]), model


def _objective(run):
    return f"{run.objectives()[-1][1]:.1f}" if run.objectives() else "none"


def _to_objective(peer, ours):
    """Compare the times at which each first logs an objective as low as the peer's last."""
    if peer.stopped:
        return ""
    theirs, goal = peer.objectives()[-1]
    reached = [at for at, value in ours.objectives() if value <= goal]
    return f"{theirs / reached[0]:.0f}x" if reached else "never"


def training(session, corpora):
    """Whole `crf_learn` processes; each pair is CRF++ / pycrfpp"""
    yield "Corpus", "Threads", "Time", "Faster", "To its objective", "MB", "Objective", "Accuracy"
    for corpus in corpora:
        train, test = (session.plain(corpus, name) for name in ("train.txt", "test.txt"))
        for threads in session.threads:
            peer, ours, model = _learn(session, corpus, "CRF-L2", threads)
            theirs = session.model(f"{corpus.name}.CRF-L2.crfpp.{threads}")
            accuracy = "none" if peer.stopped else f"{_client('accuracy', theirs, test):.2%}"
            session.curves[corpus.name, threads] |= {"CRF++": peer, "pycrfpp": ours}
            yield (
                corpus.name,
                threads,
                f"{cost(peer)} / {cost(ours)}",
                ratio(peer, ours),
                _to_objective(peer, ours),
                f"{peer.megabytes:.0f} / {ours.megabytes:.0f}",
                f"{_objective(peer)} / {_client('objective', model, train):.1f}",
                f"{accuracy} / {_client('accuracy', model, test):.2%}",
            )
            if peer.stopped:
                break


def crfsuite(session, corpora):
    """python-crfsuite's default run / `pycrfpp train` on two threads"""
    yield "Corpus", "Time", "Faster", "Peak MB", "Test accuracy"
    for corpus in corpora:
        train, test = (session.plain(corpus, name) for name in ("train.txt", "test.txt"))
        template, name = corpus / "template", f"{corpus.name}.CRF-L2.crfsuite.1"
        command = module("crfsuite_peer", "train", template, train, session.model(name))
        peer = session.peer(name, command)
        accuracy = f"none, objective {_objective(peer)}"
        if not peer.stopped:
            scoring = module("crfsuite_peer", "accuracy", template, test, session.model(name))
            accuracy = f"{run_once(scoring).result():.2%}"
        model = session.model(f"{corpus.name}.native")
        ours = measure([OURS / "pycrfpp", "train", "-p2", template, train, model])
        session.curves[corpus.name, 1]["python-crfsuite"] = peer
        yield (
            corpus.name,
            f"{cost(peer)} / {cost(ours)}",
            ratio(peer, ours),
            f"{peer.megabytes:.0f} / {ours.megabytes:.0f}",
            f"{accuracy} / {_client('accuracy', model, test):.2%}",
        )


def algorithms(session, corpora):
    """The other algorithms on one thread, CRF++ / pycrfpp"""
    yield "Corpus", "Work", "Time", "Faster", "Objective"
    for corpus in corpora:
        peer, ours, model = _learn(session, corpus, "CRF-L1", 1)
        value = _client("objective", model, session.plain(corpus, "train.txt"), 1)
        costs = f"{cost(peer)} / {cost(ours)}", ratio(peer, ours)
        yield corpus.name, "CRF-L1", *costs, f"{_objective(peer)} / {value:.1f}"
        peer, ours, _ = _learn(session, corpus, "MIRA", 1, "-m", 5)
        times = [[at for at, _ in run.objectives()] for run in (peer, ours)]
        if len(times[0]) > 1:
            slow, fast = (median(map(float.__sub__, at[1:], at)) for at in times)
            costs = f"{slow:.3g} s / {fast:.3g} s", f"{slow / fast:.1f}x"
            yield corpus.name, "a pass of MIRA", *costs, f"{_objective(peer)} / {_objective(ours)}"


def _tagging_model(session, corpus):
    """Return a model in CRF++'s format: its own, if a training run has left one."""
    model = session.model(f"{corpus.name}.CRF-L2.crfpp.1")
    if not model.exists():
        model = session.model(f"{corpus.name}.CRF-L2.ours.1")
        files = corpus / "template", session.plain(corpus, "train.txt")
        run_once([OURS / "crf_learn", *files, model])
    return model


def tagging(session, corpora):
    """Whole `crf_test` processes on two million tokens, CRF++ / pycrfpp"""
    yield "Corpus", "Options", "Threads", "Time", "Faster"
    for corpus in corpora:
        text = session.plain(corpus, "test.txt").read_bytes().rstrip() + b"\n\n"
        large = session.folder / "large.txt"
        with large.open("wb") as file:
            file.writelines(
                [text] * round(LARGE_TOKENS / len(text.replace(b"\n\n", b"\n").splitlines()))
            )
        for options in ([], ["-v2"], ["-n10"]):
            words = ["-m", _tagging_model(session, corpus), *options, large]
            name = f"{corpus.name}.crf_test{''.join(options)}"
            command = [session.oracle / "crf_test", *words]
            peer = session.peer(name, command, keep_output=False)
            for threads in session.threads:
                ours = measure([OURS / "crf_test", *words], threads=threads, keep_output=False)
                costs = f"{peer.seconds:.3g} s / {cost(ours)}", ratio(peer, ours)
                yield corpus.name, " ".join(options), threads, *costs


def _passes(*words):
    """Return the median times of tagging_client.py over three processes."""
    command = [sys.executable, Path(__file__).with_name("tagging_client.py"), *words]
    runs = [run_once(command).timings() for _ in range(3)]
    return {name: median(run[name] for run in runs) for name in runs[0]}


def segmentation(session, corpora):
    """Text to lists of words on one thread, Vaporetto / pycrfpp, in ns a character"""
    yield "Corpus", "Model", "Call", "First pass", "Faster", "Later", "Faster"
    for corpus in corpora:
        theirs = corpus.parents[1] / "peers" / f"{corpus.name}.vaporetto"
        if not theirs.exists():  # Vaporetto's Python package cannot train
            continue
        test = session.plain(corpus, "test.txt")
        characters = sum(map(bool, test.read_bytes().splitlines()))
        for kind, options in ("plain", []), ("small", ["--megabytes", 2]):
            model = session.model(f"{corpus.name}.characters.{kind}")
            if not model.exists():
                files = session.plain(corpus, "train.txt"), model
                run_once([OURS / "pycrfpp", "train", "characters", *files, *options])
            for way in ("segment_many", "segment"):
                peer, ours = _passes("vaporetto", theirs, test), _passes(way, model, test)
                cells = []
                for name in peer:
                    times = [f"{1e9 * run[name] / characters:.0f}" for run in (peer, ours)]
                    cells += [" / ".join(times), f"{peer[name] / ours[name]:.1f}x"]
                yield corpus.name, f"{model.stat().st_size / 1e6:.1f} MB", f"`{way}`", *cells


def calls(session, corpora):
    """Calls from Python, over the test set"""
    yield "Corpus", "Work", "Against", "Time", "Faster"
    for corpus in corpora:
        model, test = _tagging_model(session, corpus), session.plain(corpus, "test.txt")
        words = Path(__file__).with_name("binding_client.py"), model, test
        found = _client("calls", model, test)
        runs = [
            session.peer(f"{corpus.name}.binding", [session.oracle / "python", *words], once=True),
            run_once([sys.executable, *words]),
        ]
        peer, ours = (run.timings() for run in runs)
        pairs = [(f"`{name}`", "the real one", peer[name], ours[name]) for name in peer]
        pairs.append(("`tag`, a sentence a call", "the real `Tagger`", pairs[0][2], found["tag"]))
        pairs.append(
            ("`tag_many` of ten copies, two threads", "one thread", found["one"], found["two"])
        )
        files = corpus / "template", session.plain(corpus, "train.txt")
        solver = [median(_client("solver", *files, count) for _ in range(3)) for count in (1, 2)]
        pairs.append(("the solver, two threads", "one thread", *solver))
        native = session.model(f"{corpus.name}.converted")
        run_once([OURS / "pycrfpp", "convert", model, native])
        row = test.read_bytes().split(b"\n", 1)[0].decode().split()
        script = f"import pycrfpp; pycrfpp.load({str(native)!r}).tag([{row!r}] * 20)"
        starts = [
            measure([sys.executable, "-c", code]).seconds for code in ("import numpy", script)
        ]
        pairs.append(("start, load, tag a sentence", "`import numpy`", *starts))
        for work, against, slow, fast in pairs:
            yield corpus.name, work, against, f"{slow:.3g} s / {fast:.3g} s", f"{slow / fast:.2f}x"


def dicts(session, corpora):
    """Feature dicts, in process; each pair is sklearn-crfsuite / pycrfpp"""
    yield "Corpus", "Task", "`fit`", "Faster", "Objective", "MB added", "`predict`", "Short calls"
    for corpus in corpora:
        for task in ("l2", "elastic", "vectors"):
            command = module("dict_client", "sklearn-crfsuite", task, corpus)
            run = session.peer(f"{corpus.name}.dicts.{task}", command)
            ours = run_once(module("dict_client", "pycrfpp", task, corpus)).result()
            if run.stopped:
                costs = f"{cost(run)} / {ours['fit_seconds']:.3g} s"
                yield corpus.name, task, costs, "", f"none / {ours['objective']:.1f}", "", "", ""
                continue
            peer = run.result()
            faster = {
                key: f"{peer[key] / ours[key]:.1f}x" for key in peer if key.endswith("seconds")
            }
            yield (
                corpus.name,
                task,
                f"{peer['fit_seconds']:.3g} s / {ours['fit_seconds']:.3g} s",
                faster["fit_seconds"],
                f"{peer['objective']:.1f} / {ours['objective']:.1f}",
                f"{peer['fit_megabytes']:.0f} / {ours['fit_megabytes']:.0f}",
                faster["predict_seconds"],
                faster["single_seconds"],
            )


SUITES = {
    suite.__name__: suite
    for suite in (training, crfsuite, algorithms, tagging, segmentation, calls, dicts, interfaces)
}
