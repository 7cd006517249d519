"""Replace a file whole or not at all."""

import contextlib
import os
import stat
from collections.abc import Iterator
from typing import BinaryIO

from pycrfpp.errors import FileError, file_errors
from pycrfpp.text.blocks import Path


@contextlib.contextmanager
def replacing(path: Path, *, commit: bool = True) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of `path` if the block succeeds.

    A process that has the old file open or mapped keeps the old contents.
    """
    with file_errors("write", os.fspath(path)):
        if _is_device(path):
            with open(path, "wb") as file:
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
    if not _is_device(path):
        with replacing(path, commit=False):
            pass


def _is_device(path: Path) -> bool:
    """A pipe or a device, such as /dev/null, is written to and never replaced."""
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)
