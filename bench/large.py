"""Train on generated corpora with `-f 3` and a scratch folder, and print a JSON line for each.

    python -m bench.large --folder /var/tmp

Each size runs in a process of its own. Its memory is the peak of Linux's RssAnon, sampled every
10 ms, which leaves out the pages of mapped files: the system takes those back when it needs them.
The folder must be on a disk, with about 100 bytes free for each token.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

from bench.generate import generate
from pycrfpp import ConvergenceWarning
from pycrfpp.datasets.dataset import read_dataset
from pycrfpp.features.featurizer import Featurizer
from pycrfpp.support.threads import Workers
from pycrfpp.text.dialect import Dialect
from pycrfpp.training.fitting import Fit
from pycrfpp.training.options import Options
from pycrfpp.training.train import template_for


def _time_a_pass(dataset):
    """One loss and gradient. An iteration of the stochastic solver makes several passes."""
    values, gradient = np.full((2, len(dataset.layout.values)), 0, np.float32)
    began = time.perf_counter()
    dataset.loss.evaluate(dataset.layout.with_values(values), gradient)
    return time.perf_counter() - began


def train(template, corpus, options):
    """Time the two halves of `pycrfpp.train`. A progress callback would add a Viterbi pass."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    options, dialect, began = Options(**options), Dialect(), time.perf_counter()
    with Workers(options.threads) as workers:
        featurizer = Featurizer(template_for(template, dialect), None)
        dataset = read_dataset(featurizer, corpus, None, None, dialect, options, workers)
        indexed = time.perf_counter()
        record = Fit(dataset, options).run(None, workers).training
        ended = time.perf_counter()
        pass_seconds = _time_a_pass(dataset)
    tokens, iterations = dataset.tokens, record["iterations"]
    return {
        "tokens": tokens,
        "features": len(dataset.vocabulary.states.names),
        "weights": dataset.model_weights,
        "iterations": iterations,
        "ending": record["ending"],
        "objective": round(record["objective"], 1),
        "seconds": round(ended - began, 2),
        "indexing_seconds_per_token": float(f"{(indexed - began) / tokens:.3g}"),
        "iteration_seconds_per_token": float(f"{(ended - indexed) / iterations / tokens:.3g}"),
        "pass_seconds_per_token": float(f"{pass_seconds / tokens:.3g}"),
    }


def measure(template, corpus, options):
    job = json.dumps([str(template), str(corpus), options])
    command, peak = [sys.executable, "-m", "bench.large", "--child", job], 0
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        while child.poll() is None:
            status = Path(f"/proc/{child.pid}/status").read_text()
            peak = max([peak, *map(int, re.findall(r"RssAnon:\s*(\d+) kB", status))])
            time.sleep(0.01)
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, command)
        return json.load(child.stdout) | {"peak_own_megabytes": round(peak * 1024 / 1e6)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("millions", nargs="*", type=float, default=[1, 10, 50], help="of tokens")
    parser.add_argument("--folder", help="for the corpus and the scratch files")
    parser.add_argument("--in-memory", action="store_true", help="use no scratch folder")
    parser.add_argument("-m", "--max-iterations", type=int)
    parser.add_argument("-p", "--threads", type=int)
    parser.add_argument("--child", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        print(json.dumps(train(*json.loads(arguments.child))))
        return
    options = {"max_iterations": arguments.max_iterations, "threads": arguments.threads}
    for millions in arguments.millions:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            options |= {"cutoff": 3, "scratch": None if arguments.in_memory else folder}
            print(json.dumps(measure(*generate(folder, int(millions * 1e6)), options)), flush=True)


if __name__ == "__main__":
    main()
