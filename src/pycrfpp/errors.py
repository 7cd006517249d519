"""The package's exceptions and warnings."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from pycrfpp.support.terminal import printable


class Error(Exception):
    """The base of every exception that this package raises on purpose."""

    def __str__(self) -> str:
        return printable(super().__str__())  # messages quote labels, tokens and file names


class DataError(Error, ValueError):
    """Training data or tagging input cannot be used as it is."""


class TemplateError(Error, ValueError):
    """A template is malformed, or does not fit the data."""


class ModelError(Error, ValueError):
    """A model file is damaged, or a format cannot hold a model."""


class OptionError(Error, ValueError):
    """An option has a value that makes no sense."""


class LimitError(Error, ValueError):
    """The job is past a documented limit, or would not fit in memory."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class Notice(UserWarning):
    """The result stands, but the user should know something about it."""

    def __str__(self) -> str:
        return printable(super().__str__())


class ConvergenceWarning(Notice):
    """Training stopped before it reached the tolerance."""


def warn(message: str, category: type[Notice] = Notice) -> None:
    """Give a warning that points at the user's own line, however deep in the package it arises."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("pycrfpp."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def file_errors(action: str, path: object) -> Iterator[None]:
    """Turn the system's errors into a FileError that names the file."""
    try:
        yield
    except (Error, BrokenPipeError):
        raise
    except OSError as error:
        failure = FileError(f"cannot {action} {path}: {error.strerror or error}")
        failure.errno = error.errno
        raise failure from error
