"""Replace a file whole or not at all."""

import contextlib
import os
import re
import stat
from collections.abc import Iterator
from typing import BinaryIO

from pycrfpp.errors import FileError, file_errors
from pycrfpp.text.files import Path


@contextlib.contextmanager
def replacing(path: Path, *, commit: bool = True) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of `path` unless an error is raised.

    A process that has the old file open or mapped keeps the old contents.
    """
    with file_errors("write", os.fspath(path)):
        if _is_stream(path):
            number = _descriptor(path)
            with open(path if number is None else number, "wb", closefd=number is None) as file:
                yield file
            return
        target = os.path.realpath(path)
        exists = os.path.exists(target)
        if os.fspath(path)[-1:] in ("", "/", os.sep) or os.path.isdir(target):
            raise FileError(f"cannot write {os.fspath(path)!r}: it names a folder")
        if exists and not os.access(target, os.W_OK):
            raise FileError(f"cannot write {os.fspath(path)}: it is read-only")
        temporary = os.path.join(os.path.dirname(target), f".pycrfpp-{os.urandom(6).hex()}.tmp")
        try:
            with open(temporary, "xb") as file:
                if exists:
                    os.chmod(temporary, stat.S_IMODE(os.stat(target).st_mode))
                yield file
                file.flush()
                os.fsync(file.fileno())
            if commit:
                os.replace(temporary, target)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.remove(temporary)


def check_writable(path: Path) -> None:
    """Fail now if `replacing` would fail later. Leave the file as it is."""
    with file_errors("write", os.fspath(path)), contextlib.suppress(FileNotFoundError):
        os.stat(path)  # a name that is too long fails here
    if not _is_stream(path):
        with replacing(path, commit=False):
            pass
    if os.name == "nt" and not os.path.lexists(path):  # there, only making the file tests its name
        with file_errors("write", os.fspath(path)):
            open(path, "xb").close()
            os.remove(path)


def would_replace(path: Path) -> bool:
    """Whether `replacing` would do away with a file that is there."""
    return os.path.isfile(path) and not _is_stream(path)


def _is_stream(path: Path) -> bool:
    """A pipe, a device such as /dev/null or an open descriptor is written to and never replaced."""
    is_device = os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)
    return is_device or _descriptor(path) is not None


def _descriptor(path: Path) -> int | None:
    """Return the open descriptor that a path such as /dev/stdout stands for, or None.

    Its file must not be replaced, since others, such as the shell, go on writing to it.
    """
    numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d{1,9})", name := os.fspath(path))
    return int(numbered[1]) if numbered else {"/dev/stdout": 1, "/dev/stderr": 2}.get(name)
