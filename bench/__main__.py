"""Run pycrfpp beside CRF++, python-crfsuite and Vaporetto, and print Markdown tables.

CORPORA has a folder for each corpus, with `template`, `train.txt` and `test.txt` (or .gz).
Vaporetto's model for the corpus NAME, if there is one, is CORPORA/../peers/NAME.vaporetto.
PYCRFPP_ORACLE names the `bin` folder of an environment with the real CRF++.
"""

import argparse
import os
from pathlib import Path

from bench.measure import Session
from bench.suites import SUITES

QUICK_SECONDS = 20
DEFAULT_SUITES = ["training", "crfsuite", "segmentation"]


def print_table(suite, rows):
    print(f"\n{suite.__doc__}\n")
    for number, row in enumerate(rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
        if not number:
            print("|---" * len(row) + "|")


def plot(curves, path):
    """Draw each tool's objective against time, on one thread."""
    from matplotlib.figure import Figure

    drawn = {name: runs for (name, threads), runs in curves.items() if threads == 1}
    figure = Figure(figsize=(3.6 * len(drawn) + 0.4, 3.2), layout="constrained")
    panels = figure.subplots(1, len(drawn), sharey=True, squeeze=False)[0]
    for axes, (name, runs) in zip(panels, drawn.items(), strict=True):
        points = {tool: run.objectives() for tool, run in runs.items()}
        ours = points["pycrfpp"][-1][1]
        for tool, pairs in points.items():
            marker = "o" if tool == "pycrfpp" else None
            ratios = [value / ours for _, value in pairs]
            axes.loglog([at for at, _ in pairs], ratios, label=tool, marker=marker, markersize=3)
        axes.set(title=name, xlabel="seconds since the process started", ylim=(0.9, 30))
        axes.set_yticks([1, 2, 5, 10, 20], ["1", "2", "5", "10", "20"])
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("objective / pycrfpp's final one")
    panels[0].legend(frameon=False, loc="upper right")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    parser.add_argument("corpora", metavar="CORPORA", type=Path)
    parser.add_argument("--corpus", nargs="+", metavar="NAME", help="only these corpora")
    parser.add_argument("--suite", nargs="+", choices=SUITES, default=DEFAULT_SUITES)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], metavar="N")
    parser.add_argument("--limit", type=float, default=1200, help="stop a peer after these seconds")
    parser.add_argument(
        "--quick", action="store_const", dest="limit", const=QUICK_SECONDS,
        help=f"stop a peer after {QUICK_SECONDS} s, so that ratios are only lower bounds",
    )  # fmt: skip
    parser.add_argument("--results", default="build/bench", help="the folder for runs and models")
    parser.add_argument("--reuse", action="store_true", help="take peers' runs from that folder")
    parser.add_argument("--plot", metavar="PNG", help="draw the objectives of the training suite")
    arguments = parser.parse_args()
    if "PYCRFPP_ORACLE" not in os.environ:
        parser.error("PYCRFPP_ORACLE is not set; `make bench` sets it")
    found = sorted(path.parent.name for path in arguments.corpora.glob("*/template"))
    if not found or not set(arguments.corpus or ()) <= set(found):
        parser.error(f"{arguments.corpora} has these corpora: {', '.join(found) or 'none'}")
    corpora = [arguments.corpora / name for name in arguments.corpus or found]
    oracle = os.environ["PYCRFPP_ORACLE"]
    session = Session(
        arguments.results, oracle, arguments.limit, arguments.reuse, arguments.threads
    )
    for name in arguments.suite:
        print_table(SUITES[name], SUITES[name](session, corpora))
    if session.reused:
        print(f"\n{session.reused} runs of peers were taken from {arguments.results}.")
    if arguments.plot:
        plot(session.curves, arguments.plot)


if __name__ == "__main__":
    main()
