"""Time each kind of training beside another version of pycrfpp, and print a Markdown table.

DATA has `corpora/` and `wild/wapiti_patterns/`. OTHER is the `src` folder of a built checkout.
A time runs from opening the training file to the saved model, without the imports.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

CORPORA = "conll2000", "zh_pd1998", "nyt_ingredients", "grobid_header"
PENALTIES = {
    "L2": {},
    "L1": {"l1_ratio": 1},
    "elastic net": {"l1_ratio": 0.5},
    # What CRF(c1=0.1, c2=0.1) trains.
    "sparse elastic net": {"c": 1 / 0.3, "l1_ratio": 1 / 3, "sparse": True},
}
CLIENT = """
import json, resource, sys, time, pycrfpp
template, data, model, options = json.loads(sys.argv[1])
train = pycrfpp.train
began = time.perf_counter()
trained = train(template, data, **options)
trained.save(model)
seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(json.dumps([seconds, peak / 1024, trained.training["objective"]]))
"""
ENOUGH_SECONDS = 3  # of the other version's runs; short jobs are repeated, up to five times


def jobs(data, scratch):
    """Yield each job's name, template, training file and options."""

    def files(corpus):
        folder = data / "corpora" / corpus
        return folder / "template", next(folder.glob("train.txt*"))

    for name, options in PENALTIES.items():
        for corpus in CORPORA:
            yield f"{name}, {corpus}", *files(corpus), options
    template, train = files("conll2000")
    (scratch / "edges").write_text(template.read_text() + "\nB01:%x[0,1]\n")
    yield "A `B` macro, conll2000", scratch / "edges", train, {}
    wapiti = data / "wild" / "wapiti_patterns"
    yield "Wapiti's `*` lines", wapiti / "pattern", wapiti / "train", {}
    yield "Sparse, ud_sl_ssj", *files("ud_sl_ssj"), {"sparse": True}
    draw, rows = random.Random(0), map(str.split, train.read_text().splitlines())
    hidden = ([*row[:-1], "?"] if row and draw.random() < 0.5 else row for row in rows)
    (scratch / "partial").write_text("".join(" ".join(row) + "\n" for row in hidden))
    yield "Half of the labels, conll2000", template, scratch / "partial", {"unknown": "?"}
    budget = {"solver": "lbfgs", "max_iterations": 20, "warn_at_limit": False}
    yield "20 iterations of L-BFGS, conll2000", template, train, budget


def run(source, template, data, model, options):
    """Return the seconds, the peak megabytes and the objective."""
    environment = os.environ | ({"PYTHONPATH": source} if source else {})
    job = json.dumps([str(template), str(data), str(model), options])
    return json.loads(subprocess.check_output([sys.executable, "-c", CLIENT, job], env=environment))


def main():
    parser = argparse.ArgumentParser("python -m bench.training_kinds", description=__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("other", metavar="OTHER")
    parser.add_argument("--only", nargs="+", default=[""], metavar="TEXT", help="in a job's name")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    print("| Training | Seconds | Faster | Peak MB | Objective |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name, template, data, options in jobs(arguments.data, Path(scratch)):
            if not any(text in name for text in arguments.only):
                continue
            job = template, data, Path(scratch) / "model", options | {"threads": arguments.threads}
            theirs, ours = [], []
            while len(theirs) < 5 and sum(result[0] for result in theirs) < ENOUGH_SECONDS:
                theirs.append(run(arguments.other, *job))
                ours.append(run(None, *job))
            old, new = min(theirs), min(ours)
            print(
                f"| {name} | {old[0]:.3g} / {new[0]:.3g} | {old[0] / new[0]:.1f}x "
                f"| {old[1]:.0f} / {new[1]:.0f} | {old[2]:.1f} / {new[2]:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
