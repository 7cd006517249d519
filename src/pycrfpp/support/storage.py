"""Where arrays that grow with the corpus live: in memory, or in files in a folder."""

import math
import weakref
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from pycrfpp.errors import file_errors

_ZEROS = 1 << 20  # written to a file at a time, so that a large array is never in memory


class Spool:
    """An array that is appended to, and then used in place."""

    def __init__(self, dtype: DTypeLike) -> None:
        self.size = 0
        self._dtype, self._memory = np.dtype(dtype), bytearray()

    def append(self, values: ArrayLike) -> None:
        array = np.ascontiguousarray(values, self._dtype).reshape(-1)
        self._write(array.view(np.uint8).data)
        self.size += len(array)

    def _write(self, data: memoryview) -> None:
        self._memory += data

    def finish(self) -> NDArray[Any]:
        return np.frombuffer(self._memory, self._dtype)


class _FileSpool(Spool):
    """The file has no name, so the system removes it however the process ends."""

    def __init__(self, dtype: DTypeLike, folder: str) -> None:
        import tempfile

        super().__init__(dtype)
        self._folder = folder
        with file_errors("write in", folder):
            # Without a buffer, a full disk is reported by the write and never by the close.
            self._file = tempfile.TemporaryFile(buffering=0, dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def _write(self, data: memoryview) -> None:
        with file_errors("write in", self._folder):
            while data:
                data = data[self._file.write(data) :]

    def finish(self) -> NDArray[Any]:
        if not self.size:  # an empty file cannot be mapped
            return super().finish()
        with file_errors("write in", self._folder), self._file:
            return np.asarray(np.memmap(self._file, self._dtype, "r+", shape=self.size))


class Storage:
    def __init__(self, folder: str | None = None) -> None:
        self.folder = folder

    def spool(self, dtype: DTypeLike) -> Spool:
        return Spool(dtype) if self.folder is None else _FileSpool(dtype, self.folder)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        if self.folder is None:
            return np.zeros(shape, dtype)
        # Written out, since a full disk under a sparse mapped file would kill the process.
        spool, size, piece = self.spool(dtype), math.prod(shape), np.zeros(_ZEROS, dtype)
        while spool.size < size:
            spool.append(piece[: size - spool.size])
        return spool.finish().reshape(shape)
