"""What the commands share: options made from settings, output, and the reporting of errors."""

import argparse
import contextlib
import dataclasses
import errno
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, BinaryIO, TextIO

from pycrfpp.errors import Error, FileError, file_errors
from pycrfpp.formats.atomic import replacing
from pycrfpp.support.settings import Settings, kind_of
from pycrfpp.support.terminal import log, printable

Arguments = argparse.Namespace


def add_settings(
    parser: Any,
    settings: type[Settings],
    only: Iterable[str] | None = None,
    renamed: dict[str, str] | None = None,
) -> None:
    """Add a command-line option for each field of `settings`, or for those named in `only`.

    `renamed` maps a field's name to the long option that is to stand for it.
    """
    fields = {field.name: field for field in dataclasses.fields(settings)}
    names = list(only or fields)
    for field in (fields[name] for name in names):
        details, kind = field.metadata, kind_of(field)
        long_name = (renamed or {}).get(field.name, field.name).replace("_", "-")
        flags = [details["flag"]] if "flag" in details else []
        flags += [f"--{long_name}"] if len(long_name) > 1 else []
        keywords: dict[str, Any] = {"dest": field.name, "default": field.default}
        keywords["help"] = details["help"].replace("%", "%%")
        if kind is bool:
            keywords["action"] = (
                "store_true" if field.default is False else argparse.BooleanOptionalAction
            )
        else:
            choices = "choices" in details and "{" + ",".join(details["choices"]) + "}"
            metavar = choices or details.get("metavar", "N" if kind is int else long_name.upper())
            keywords |= {"type": kind, "metavar": metavar}
            keywords["help"] += f" (default: {field.default})" if field.default else ""
        if "label_parts" in names and field.name in getattr(settings, "PART_DEFAULTS", ()):
            keywords["default"] = argparse.SUPPRESS  # `Options.take` must see if it was given
        parser.add_argument(*flags, **keywords)


def add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="*", default=["-"], metavar="FILE", help="none, or -, is standard input"
    )


def add_threads(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-p", "--threads", type=int, metavar="N", help="use N threads, not all")


def refuse_overwriting(target: str, inputs: Iterable[str]) -> None:
    for path in inputs:
        if os.path.isfile(target) and os.path.exists(path) and os.path.samefile(path, target):
            raise FileError(f"cannot write {target}: it is also an input")


class _ReaderGoneError(Exception):
    """The program that reads the output has closed the pipe, as `head` does. That is no failure."""


@contextlib.contextmanager
def _broken_pipes() -> Iterator[None]:
    """Windows calls a write to a closed pipe an invalid argument."""
    try:
        yield
    except OSError as error:
        if os.name == "nt" and error.errno == errno.EINVAL and not isinstance(error, Error):
            raise BrokenPipeError from error
        raise


@contextlib.contextmanager
def output(path: str | None) -> Iterator[BinaryIO]:
    """Open the file for a command's results. None and - are standard output."""
    try:
        if path and path != "-":
            with replacing(path) as file:
                yield file
        elif not sys.stdout:
            raise FileError("cannot write standard output: it is closed")
        else:
            with file_errors("write", "standard output"), _broken_pipes():
                yield sys.stdout.buffer
                sys.stdout.flush()
    except BrokenPipeError:
        raise _ReaderGoneError from None


def write_pieces(pieces: Iterable[Any], path: str | None) -> None:
    with output(path) as file:
        for piece in pieces:
            file.write(piece)
            file.flush()


def _drop_unwritten(stream: TextIO | None) -> None:
    """Discard what a broken stream still holds, or Python would fail on it again at exit."""
    if stream:  # a daemon may have none
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def run(
    parser: argparse.ArgumentParser,
    action: Callable[[Arguments], None],
    words: Sequence[str] | None,
) -> int:
    """Parse the arguments and act on them. Return the exit status."""
    arguments, unknown = parser.parse_known_intermixed_args(words)
    if unknown:
        parser.error(f"unrecognized arguments: {printable(' '.join(unknown))}")

    def say(message: object, *_: Any, **__: Any) -> None:
        log(printable(f"{parser.prog}: {message}"), sys.stderr)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = say
            action(arguments)
    except _ReaderGoneError:
        pass
    except KeyboardInterrupt:
        return 130  # what shells report for a process that Ctrl-C ended
    except MemoryError:
        say("error: out of memory")
        return 1
    except (Error, OSError) as error:
        say(f"error: {error}")
        return 1
    finally:
        _drop_unwritten(sys.stdout)
        _drop_unwritten(sys.stderr)
    return 0
