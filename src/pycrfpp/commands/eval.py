"""Give token and sequence accuracy, span or label precision, recall and F1, and confusions.

With -m, the files' last column is the right label. Without it, they are tagged output: their
last two columns are the right label and the predicted one, and -v and -n output will do.

examples: pycrfpp eval -m chunker.crf test.txt
          crf_test -m chunker.model test.txt | pycrfpp eval
"""

import argparse
import os

from pycrfpp import formats
from pycrfpp.analysis.comparisons import Comparison, page_of
from pycrfpp.analysis.evaluation import score_model, score_tagged
from pycrfpp.analysis.plots import plot_confusions
from pycrfpp.analysis.scores import Scoring
from pycrfpp.commands.common import Arguments, add_inputs, add_settings, add_threads
from pycrfpp.commands.reports import (
    add_span_options,
    as_json,
    check_page_target,
    check_picture_target,
    save_picture,
    show,
)
from pycrfpp.errors import OptionError
from pycrfpp.inference.model import load
from pycrfpp.support.settings import require_count
from pycrfpp.text.dialect import Dialect
from pycrfpp.text.encodings import for_cells


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument("-m", "--model", help="tag the files with this model, in any format")
    parser.add_argument("--json", action="store_true", help="print all figures as JSON")
    parser.add_argument(
        "--top", type=int, default=10, metavar="N", help="list N confusions (default: 10)"
    )
    parser.add_argument("--plot", metavar="PICTURE", help="draw the confusion matrix to this file")
    add_span_options(parser, "also write a page of the text, with the mistakes marked")
    add_threads(parser)
    add_settings(parser.add_argument_group("spans"), Scoring)
    add_settings(parser.add_argument_group("input"), Dialect)


def act(arguments: Arguments) -> None:
    files, dialect = arguments.files, Dialect.of(vars(arguments))
    scoring = Scoring.of(vars(arguments))
    require_count("top", arguments.top)
    if arguments.plot:
        check_picture_target(arguments.plot, [*files, arguments.model or ""])
    kept = list[Comparison]() if arguments.html else None
    check_page_target(arguments.html, [*files, arguments.model or ""])
    if arguments.model:
        model = load(arguments.model, encoding=arguments.encoding, threads=arguments.threads)
        model, encoding = model.with_recall(arguments.recall), model.parameters.encoding
        scores = score_model(model, files, None, dialect, scoring, arguments.threads, kept)
    elif arguments.recall:
        raise OptionError("--recall changes a model, so it needs one (-m)")
    elif os.path.isfile(files[0]) and formats.format_of(files[0]):
        raise OptionError(f"{files[0]} is a model. Put -m before it")
    else:
        scores = score_tagged(files, dialect, scoring, kept)
        encoding = for_cells(dialect.encoding)
    if kept is not None:
        page_of(kept, scores, encoding).save(arguments.html)
    if arguments.plot:
        save_picture(plot_confusions(scores), arguments.plot)
    show([as_json(scores.as_dict()) if arguments.json else scores.report(arguments.top)])
