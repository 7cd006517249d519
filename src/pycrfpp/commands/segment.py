"""Cut each line of text into words, and print them with a space between each two.

The model must label characters with their places in words, as in B, M, E and S. White space always
parts words. On a pipe, each line is answered as soon as it arrives.

example: pycrfpp segment -m segmenter.crf --words names.txt raw.txt
"""

import argparse
import json
from collections.abc import Iterator
from itertools import chain

from pycrfpp.commands.common import Arguments, add_settings, write_pieces
from pycrfpp.commands.tag import add_model_arguments, check_output
from pycrfpp.errors import DataError
from pycrfpp.inference._segmenter import WordList
from pycrfpp.inference.model import load
from pycrfpp.support.threads import Workers
from pycrfpp.text.dialect import Dialect
from pycrfpp.text.encodings import for_cells, to_bytes, to_text
from pycrfpp.text.files import Cutter, FileChunk


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add_settings(parser, Dialect, only=["encoding"])
    parser.add_argument("--words", metavar="FILE", help="keep these words whole; one on each line")
    parser.add_argument(
        "--offsets",
        action="store_true",
        help="print each line as a JSON list of [word, start, stop], counted in characters",
    )


def act(arguments: Arguments) -> None:
    named = Dialect.of(vars(arguments)).encoding
    check_output(arguments, *filter(None, [arguments.words]))
    model = load(arguments.model, encoding=named, threads=arguments.threads, mmap=arguments.mmap)
    model.segment("")  # refuses a model of another kind before any input is awaited
    source = named or model.parameters.encoding or "utf-8"
    encoding = for_cells(source)
    cutter = Cutter(None, source, None if encoding == source else encoding)

    def lines_of(chunk: FileChunk) -> list[str]:
        return to_text(chunk.text, encoding).split("\n")[:-1]

    def read_words(path: str) -> Iterator[str]:
        for chunk in filter(None, cutter.read(path)):
            for number, line in enumerate(lines_of(chunk), chunk.line):
                if len(line.split()) > 1:
                    raise DataError(
                        f"{chunk.source}:{number}: {line!r:.60} has white space, which always "
                        "parts words. Give one word on each line, and nothing else"
                    )
                yield from line.split()

    words = WordList(read_words(arguments.words)) if arguments.words else None

    def answer(chunk: FileChunk) -> bytes:
        found = model.segment_many(
            lines_of(chunk), words=words, offsets=arguments.offsets, threads=1
        )
        if arguments.offsets:
            lines = [json.dumps(line, ensure_ascii=False) for line in found]
        else:
            lines = [" ".join(line) for line in found]
        return to_bytes("\n".join(lines) + "\n", encoding)

    with Workers(arguments.threads) as workers:
        chunks = chain.from_iterable(map(cutter.read, arguments.files))
        write_pieces(workers.stream(answer, chunks), arguments.output)
