"""Show a model's facts, its template, the strongest features for each label, and transitions.

example: pycrfpp inspect chunker.crf --top 5 --plot-transitions transitions.png
"""

import argparse

from pycrfpp.analysis.inspection import inspect
from pycrfpp.analysis.plots import plot_learning, plot_transitions
from pycrfpp.commands.common import Arguments, add_settings
from pycrfpp.commands.reports import as_json, check_picture_target, save_picture, show
from pycrfpp.inference.model import load
from pycrfpp.text.dialect import Dialect


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="in any format")
    parser.add_argument(
        "--top", type=int, default=10, metavar="N", help="the length of each list (default: 10)"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--plot-transitions", metavar="PICTURE", help="draw them to this file")
    parser.add_argument("--plot-learning", metavar="PICTURE", help="draw the learning curve")
    add_settings(parser, Dialect, ["encoding"])


def act(arguments: Arguments) -> None:
    plots = [
        (arguments.plot_learning, plot_learning),
        (arguments.plot_transitions, plot_transitions),
    ]
    plots = [(path, plot) for path, plot in plots if path]
    for path, _ in plots:
        check_picture_target(path, [arguments.model])
    model = load(arguments.model, encoding=arguments.encoding)
    inspection = inspect(model, arguments.top)
    for path, plot in plots:
        save_picture(plot(model), path)
    show([as_json(inspection.as_dict()) if arguments.json else str(inspection)])
