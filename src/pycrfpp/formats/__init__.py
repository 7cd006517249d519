"""Model files. Each format's module has `recognises`, `read`, `refuse_unfit` and `write`."""

import importlib
import mmap
import os
from io import BufferedReader
from types import ModuleType
from typing import IO

import numpy as np

from pycrfpp.errors import (
    FileError,
    LimitError,
    ModelError,
    OptionError,
    TemplateError,
    file_errors,
)
from pycrfpp.formats.atomic import check_writable, replacing, would_replace
from pycrfpp.parameters import Parameters
from pycrfpp.text.files import Path

WRITERS = {  # each format's module
    "pycrfpp": "native",
    "crfpp": "crfpp_binary",
    "crfpp-text": "crfpp_text",
    "crfsuite": "crfsuite",
    "wapiti": "wapiti",
}
_HEAD_BYTES = 64  # enough for every format's `recognises`

Source = Path | bytes | bytearray | memoryview | IO[bytes]  # of a model


def format_of(path: Path) -> str | None:
    """Name the format of a file by its first bytes, or return None if it is not a model."""
    with file_errors("read", os.fspath(path)), open(path, "rb") as file:
        return _format_of(file.read(_HEAD_BYTES))


def _format_of(head: bytes) -> str | None:
    return next((name for name in WRITERS if _module(name).recognises(head)), None)


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{WRITERS[name]}")


def name_of(source: Source) -> str:
    """Return what messages call a model's source."""
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else "the model data"


def read(source: Source, threads: int | None = None, mapped: bool = False) -> Parameters:
    """Read a model into memory or, if `mapped`, map its file and use the weights in place."""
    name = name_of(source)
    if mapped and not isinstance(source, str | os.PathLike):
        raise OptionError("mmap=True needs the path of a file")
    with file_errors("read the model", name):
        if isinstance(source, str | os.PathLike):
            with open(source, "rb") as file:
                data = _file_contents(file, mapped)
        elif isinstance(source, bytes | bytearray | memoryview):
            data = memoryview(bytes(source))  # a copy, unless it cannot change
        elif hasattr(source, "read") and isinstance(source.read(0), bytes):
            data = _stream_contents(source)
        else:
            raise OptionError(
                "a model is loaded from a path, from bytes or from a file opened with 'rb', "
                f"not from {type(source).__name__}"
            )
    return parse(data, name, threads)


def _file_contents(file: BufferedReader, mapped: bool) -> memoryview:
    size = os.fstat(file.fileno()).st_size
    if not (size and file.seekable() and _format_of(file.peek(_HEAD_BYTES)[:_HEAD_BYTES])):
        return _stream_contents(file)
    if mapped:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    buffer = np.empty(size, np.uint8).data  # NumPy asks for huge pages, which fill faster
    return buffer[: file.readinto(buffer)].toreadonly()


def _stream_contents(file: IO[bytes]) -> memoryview:
    """A pipe may never end, so the rest is read only if it starts as a model does."""
    head = b""
    while len(head) < _HEAD_BYTES and (more := file.read(_HEAD_BYTES - len(head))):
        head += more
    return memoryview(head + file.read() if _format_of(head) else head)


def parse(data: memoryview, source: str, threads: int | None = None) -> Parameters:
    """Read a model from the bytes of its file, which it may keep and which must not change."""
    name = _format_of(bytes(data[:_HEAD_BYTES]))
    if name is None:
        raise ModelError(f"{source}: not a model. The known formats are {', '.join(WRITERS)}")
    try:
        parameters: Parameters = _module(name).read(data, threads)
    except (ModelError, TemplateError, LimitError, OptionError) as error:
        raise ModelError(f"{source}: cannot read this {name} model: {error}") from None
    return parameters


def writer(name: str) -> ModuleType:
    """Return a format's module. Its `refuse_unfit` says early what `write` would refuse."""
    if name not in WRITERS:
        raise OptionError(f"format must be one of {', '.join(WRITERS)}, not {name!r}")
    return _module(name)


def check_target(path: Path) -> None:
    """Refuse early a path that cannot be written, or whose file is data and not an older model."""
    check_writable(path)
    if would_replace(path) and os.path.getsize(path) and not format_of(path):
        raise FileError(f"cannot write {path}: it exists and is not a model. Remove it first")


def write(parameters: Parameters, path: Path, name: str) -> None:
    module = writer(name)
    module.refuse_unfit(parameters)
    with replacing(path) as file:
        module.write(parameters, file)
