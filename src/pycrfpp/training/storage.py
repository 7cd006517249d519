"""Where arrays that grow with the corpus live: in memory, or in files in a folder."""

import math
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pycrfpp.errors import file_errors


class Storage:
    """The files have no names, so the system removes them however the process ends."""

    def __init__(self, folder: str | None = None) -> None:
        self.folder = folder

    def spool(self, dtype: DTypeLike) -> "Spool":
        if self.folder is None:
            return Spool(np.dtype(dtype), None, "")
        import tempfile

        with file_errors("write in", self.folder):
            return Spool(np.dtype(dtype), tempfile.TemporaryFile(dir=self.folder), self.folder)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        if self.folder is None:
            return np.zeros(shape, dtype)
        # Written out, since a full disk under a sparse mapped file would kill the process.
        spool, size, piece = self.spool(dtype), math.prod(shape), np.zeros(1 << 20, dtype)
        while spool.size < size:
            spool.append(piece[: size - spool.size])
        return spool.finish().reshape(shape)


class Spool:
    """An array that is appended to, and then used in place."""

    def __init__(self, dtype: np.dtype[Any], file: IO[bytes] | None, folder: str) -> None:
        self.size = 0
        self._dtype, self._file, self._folder = dtype, file, folder
        self._memory = bytearray()

    def __del__(self) -> None:
        if self._file:
            self._file.raw.close()  # type: ignore[attr-defined]

    def append(self, values: Any) -> None:
        array = np.ascontiguousarray(values, self._dtype).reshape(-1)
        self.size += len(array)
        if self._file is None:
            self._memory += array.data
            return
        with file_errors("write in", self._folder):
            self._file.write(array.data)

    def finish(self) -> NDArray[Any]:
        if self._file is None or not self.size:
            return np.frombuffer(self._memory, self._dtype)
        with file_errors("write in", self._folder), self._file:
            self._file.flush()
            return np.asarray(np.memmap(self._file, self._dtype, "r+", shape=self.size))
