"""Open the model that a string of crf_test's options names."""

import os
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from pycrfpp.errors import Error, OptionError, file_errors
from pycrfpp.inference.model import Model, load
from pycrfpp.inference.tagging import Report

# A value runs up to the next option, so a path may hold spaces even without quotes.
_OPTION = re.compile(
    r"""(?<!\S) (--[\w-]+|-[A-Za-z])
    (?: (?<=--mmap) | =?\s* (?: "([^"]*)" | '([^']*)' | (.*?) ) )
    (?= \s+--?[A-Za-z] | \s*$ )""",
    re.VERBOSE,
)
_LONG_NAMES = {"m": "model", "n": "nbest", "v": "verbose", "c": "cost-factor", "o": "output"}
_KINDS: dict[str, Callable[[str], Any]] = {
    "model": str,
    "nbest": int,
    "verbose": int,
    "cost-factor": float,
    "output": str,
    "encoding": str,
    "mmap": lambda _: True,  # it takes no value
}


def open_model(options: str) -> tuple[Model, Report]:
    """Load the model, unless its file is unchanged since it was last opened.

    Many programs make a new Tagger for each sentence.
    """
    try:
        path, encoding, mmap, report = _parse(options)
        with file_errors("read the model", path):
            status = os.stat(path)
        version = (
            status.st_dev,
            status.st_ino,
            status.st_size,
            status.st_mtime_ns,
            status.st_ctime_ns,
        )
        versions = _versions_of(path, encoding, mmap)
        model = versions.get(version)
        if model is None:
            versions.clear()
            model = load(path, encoding=encoding, mmap=mmap)
            if model.template is None:
                raise OptionError(f"{path} takes feature dicts, not columns; use pycrfpp.load")
            versions[version] = model
    except Error as error:
        raise RuntimeError(str(error)) from error
    return model, report


@lru_cache(maxsize=8)
def _versions_of(path: str, encoding: str | None, mmap: bool) -> dict[tuple[int, ...], Model]:
    """Return the cache of one recently opened file, which holds only its newest version."""
    return {}


@lru_cache(maxsize=64)
def _parse(options: str) -> tuple[str, str | None, bool, Report]:
    values: dict[str, Any] = {}
    for flag, *forms in _OPTION.findall(options):
        name, text = _LONG_NAMES.get(flag[1:], flag[2:]), "".join(forms)
        if name not in _KINDS:
            raise OptionError(f"unrecognized option {flag}")
        if _KINDS[name] is not str:
            text = text.partition(" ")[0]  # CRF++ ignores a word that follows
        try:
            values[name.replace("-", "_")] = _KINDS[name](text)
        except ValueError:
            raise OptionError(f"{flag} needs a number, not {text!r}") from None
    if not values.get("model"):
        raise OptionError(f"the options {options!r} name no model. Write '-m MODEL'")
    return values["model"], values.get("encoding"), "mmap" in values, Report.take(values)
