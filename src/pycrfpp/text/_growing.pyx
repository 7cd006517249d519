"""An array that is filled from the front, and the encoding of text into it."""

cimport cython
from cpython.bytearray cimport PyByteArray_AsString, PyByteArray_Resize
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.string cimport memcpy

import numpy as np


@cython.final
cdef class Growing:
    def __cinit__(self):
        self.owner = bytearray()

    cdef int grow(self, Py_ssize_t size) except -1:
        """Make room for twice `size` bytes, and for a short sentence at the least."""
        PyByteArray_Resize(self.owner, 2 * size + 512)
        self.start, self.capacity = PyByteArray_AsString(self.owner), len(self.owner)
        return 0

    cdef int add_text(self, text, str encoding) except -1:
        """Add a str or bytes. Return 1 for a str that is not all ASCII, else 0.

        An encoding of None is UTF-8.
        """
        cdef const char* data
        cdef Py_ssize_t size
        if isinstance(text, bytes):
            memcpy(self.extend(len(<bytes>text)), <const char*>text, len(<bytes>text))
            return 0
        if not isinstance(text, str):
            raise TypeError(f"{text!r:.60} is of type {type(text).__name__}, not a string")
        try:
            data = PyUnicode_AsUTF8AndSize(text, &size)
        except UnicodeEncodeError:  # bytes that were decoded with surrogateescape
            return self.add_text(text.encode(encoding or "utf-8", "surrogateescape"), None)
        if size == len(<str>text):
            memcpy(self.extend(size), data, size)
            return 0
        if encoding is None:
            memcpy(self.extend(size), data, size)
        else:
            self.add_text(text.encode(encoding), None)
        return 1

    cdef array(self, dtype):
        return np.frombuffer(self.owner, dtype, self.size // dtype.itemsize)

    cdef copy(self, dtype):
        return np.frombuffer(self.start[:self.size] if self.size else b"", dtype)
