"""What does a size limit cost? Plain training, pruning and `megabytes=`, side by side.

python -m bench.small_models CORPUS_FOLDER MEGABYTES... [--template NAME]

The folder has train.txt, test.txt and, unless a built-in one is named, template. Times are CPU
time on one thread. Memory is what a model holds once it has been loaded and has tagged.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pycrfpp

# A process of its own, so that memory which training has freed does not hide the model's.
LOAD = """
import resource, sys, time, pycrfpp
def resident():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * resource.getpagesize()
def opened():
    model = pycrfpp.load(sys.argv[1])
    model.tag([["a"] * model.template.columns] * 3)
    return model
pycrfpp.train(pycrfpp.Template("U:%lower[0,0]"), [[["a", "A"]]]).tag(["a"])  # imports the rest
before, start = resident(), time.process_time()
model = opened()
print(1000 * (time.process_time() - start), (resident() - before) / 1e6)
"""


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("megabytes", type=float, nargs="+")
    parser.add_argument("--template", help="words or characters")
    arguments = parser.parse_args()
    inputs = arguments.template or arguments.folder / "template", arguments.folder / "train.txt"
    plain, plain_seconds = timed(pycrfpp.train, *inputs, threads=1)

    def report(name, model, seconds):
        with tempfile.TemporaryDirectory() as folder:
            model.save(path := Path(folder, "model"))
            size = os.path.getsize(path) / 1e6
            output = subprocess.check_output([sys.executable, "-c", LOAD, path])
        milliseconds, memory = map(float, output.split())
        scores = pycrfpp.evaluate(model, arguments.folder / "test.txt", threads=1)
        f1 = f"{scores.spans.f1:.2%}" if scores.spans else "-"
        print(
            f"{name:16} {model.training['options']['c']:5g} {size:8.3f} {memory:10.1f} "
            f"{milliseconds:8.1f} {scores.token_accuracy:9.2%} {f1:>7} {seconds:8.1f} "
            f"{seconds / plain_seconds:6.1f}x",
            flush=True,
        )

    print("model                C  file MB  memory MB  open ms  accuracy      F1  seconds   ratio")
    report("plain", plain, plain_seconds)
    for size in arguments.megabytes:
        pruned, seconds = timed(pycrfpp.prune, plain, megabytes=size)
        report(f"pruned to {size:g}", pruned, plain_seconds + seconds)
        report(f"trained to {size:g}", *timed(pycrfpp.train, *inputs, megabytes=size, threads=1))


if __name__ == "__main__":
    main()
