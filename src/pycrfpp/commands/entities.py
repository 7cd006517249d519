"""Find the entities in raw text, and print a line of JSON for each text.

A line has the "text", and its "entities", each with its text, start, stop, type and probability.
Each file is one text, unless --lines or --layout spans says otherwise.

examples: pycrfpp entities -m news.crf article.txt
          pycrfpp entities -m news.crf --lines --html posts.html posts.txt
"""

import argparse
from collections.abc import Iterator
from typing import Any

from pycrfpp.commands.common import Arguments, add_inputs, add_threads, write_pieces
from pycrfpp.commands.reports import add_span_options, as_json, check_page_target
from pycrfpp.commands.tag import check_output
from pycrfpp.entities.page import Page, Passage
from pycrfpp.inference.model import load
from pycrfpp.support.threads import Workers
from pycrfpp.text.raw import read_texts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument("-m", "--model", required=True, help="a model whose labels mark spans")
    parser.add_argument("-o", "--output", metavar="FILE", help="write here, not to standard output")
    layouts = parser.add_mutually_exclusive_group()
    layouts.add_argument(
        "--lines",
        action="store_const",
        const="lines",
        dest="layout",
        help="each line is a text; on a pipe, it is answered as soon as it arrives",
    )
    layouts.add_argument(
        "--layout",
        choices=["spans"],
        help='each line is a JSON object with a "text"; its other keys are printed again',
    )
    parser.add_argument("--encoding", metavar="NAME", help="of the input, if it is not UTF-8")
    add_span_options(parser, "also write a page of the text, with its entities highlighted")
    add_threads(parser)


def act(arguments: Arguments) -> None:
    check_output(arguments)
    check_page_target(arguments.html, [arguments.model, *arguments.files, arguments.output or ""])
    model = load(arguments.model, encoding=arguments.encoding, threads=arguments.threads)
    finder, passages = model.with_recall(arguments.recall).finder, list[Passage]()

    def answer(records: list[dict[str, Any]]) -> tuple[bytes, list[Passage]]:
        found = finder.find([record["text"] for record in records])
        lines = (
            as_json(record | {"entities": [entity._asdict() for entity in entities]}, None) + "\n"
            for record, entities in zip(records, found, strict=True)
        )
        text = "".join(lines).encode(errors="backslashreplace")  # which JSON reads back
        return text, [each.passage for each in found] if arguments.html else []

    def output() -> Iterator[bytes]:
        records = read_texts(arguments.files, arguments.layout, arguments.encoding)
        with Workers(arguments.threads) as workers:
            for text, shown in workers.stream(answer, records):
                passages.extend(shown)
                yield text

    write_pieces(output(), arguments.output)
    if arguments.html:
        Page(passages).save(arguments.html)
