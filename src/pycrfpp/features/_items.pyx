"""Walk tokens that are dicts or lists of strings, and name features as python-crfsuite does."""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t

import numpy as np

from pycrfpp import limits
from pycrfpp.errors import DataError

include "../text/growing.pxi"

cdef object NDARRAY = np.ndarray, FLOAT32 = np.dtype(np.float32)
cdef double LARGEST = limits.VALUE
cdef enum:
    DEEPEST = 32


@cython.final
cdef class Walker:
    cdef Growing names, name_offsets, values, prefix
    cdef str encoding
    cdef dict vectors  # name -> the tokens that have it, and their arrays
    cdef bint has_text, has_values
    cdef int64_t token
    cdef object key

    cdef int walk(self, item, int depth) except -1:
        if isinstance(item, dict):
            for key, value in (<dict>item).items():
                if not depth:
                    self.key = key
                self.add_entry(key, value, depth)
        elif isinstance(item, (list, tuple, set, frozenset)):
            # Sets are sorted so that the model does not depend on Python's hash seed.
            for key in item if isinstance(item, (list, tuple)) else sorted(item, key=repr):
                self.start_name(key)
                self.end_name(1)
        else:
            raise TypeError(f"without a template, a token is a dict or a list of strings, "
                            f"not {type(item).__name__}")
        return 0

    cdef inline int add_entry(self, key, value, int depth) except -1:
        cdef Py_ssize_t size = self.prefix.size
        if isinstance(value, (str, bytes)):
            self.start_name(key)
            (<char*>self.names.extend(1))[0] = c":"
            self.has_text |= self.names.add_text(value, self.encoding)
            return self.end_name(1)
        if value is True or value is False or isinstance(value, (float, int)):
            self.start_name(key)
            return self.end_name(value)
        if not isinstance(value, (dict, list, tuple, set, frozenset, NDARRAY)):
            if not hasattr(value, "__float__"):
                raise TypeError(f"a value cannot be of type {type(value).__name__}")
            self.start_name(key)
            return self.end_name(value)
        if depth >= DEEPEST:
            raise ValueError(f"values are nested more than {DEEPEST} deep")
        self.has_text |= self.prefix.add_text(key, self.encoding)
        (<char*>self.prefix.extend(1))[0] = c":"
        if isinstance(value, NDARRAY):
            tokens, arrays = self.vectors.setdefault(self.prefix.start[:self.prefix.size], ([], []))
            tokens.append(self.token)
            arrays.append(value)
        else:
            self.walk(value, depth + 1)
        self.prefix.size = size
        return 0

    cdef inline int start_name(self, key) except -1:
        if self.prefix.size:
            memcpy(self.names.extend(self.prefix.size), self.prefix.start, self.prefix.size)
        self.has_text |= self.names.add_text(key, self.encoding)
        return 0

    cdef inline int end_name(self, double value) except -1:
        if not fabs(value) <= LARGEST:
            raise ValueError(f"the value {value} is not a number between -{LARGEST} and {LARGEST}")
        self.has_values |= value != 1
        (<float*>self.values.extend(4))[0] = <float>value
        return self.name_offsets.add_int64(self.names.size)


def read_items(sequences, str encoding, int64_t first_sequence):
    """Return the names' text and offsets, their values or None, the offsets of tokens and of
    sequences, the arrays that were met, and whether any name came from a str beyond ASCII.
    """
    cdef Walker walker = Walker()
    cdef Growing tokens = Growing(), starts = Growing()
    cdef int64_t start = 0, number = first_sequence
    walker.names, walker.name_offsets, walker.values = Growing(), Growing(), Growing()
    walker.prefix, walker.encoding, walker.vectors = Growing(), encoding, {}
    walker.name_offsets.add_int64(0)
    tokens.add_int64(0)
    starts.add_int64(0)
    try:
        for sequence in sequences:
            for item in sequence:
                walker.walk(item, 0)
                tokens.add_int64(walker.values.size // 4)
                walker.token, walker.key = walker.token + 1, None
            starts.add_int64(walker.token)
            start, number = walker.token, number + 1
    except (TypeError, ValueError, OverflowError) as error:
        key = "" if walker.key is None else f", key {walker.key!r}"
        raise DataError(f"sequence {number}, token {walker.token - start}{key}: {error}") from None
    return (walker.names.array(UINT8), walker.name_offsets.array(INT64),
            walker.values.array(FLOAT32) if walker.has_values else None,
            tokens.array(INT64), starts.array(INT64), walker.vectors, walker.has_text)
