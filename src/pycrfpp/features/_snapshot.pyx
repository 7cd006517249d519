"""Copy what a generator yields, before the generator can change it.

A generator may refill one list, dict or array, at any depth, each time that it is asked for an
item. `copy.deepcopy` would guard against that too, but is many times slower and cannot copy the
iterators that `itertools.groupby` yields.
"""

from cpython.dict cimport PyDict_Copy, PyDict_Next
from cpython.object cimport PyObject

from collections.abc import Mapping

import numpy as np

from pycrfpp.errors import DataError
from pycrfpp.features.frames import Frame, is_frame

cdef object NDARRAY = np.ndarray, SCALAR = np.generic
cdef enum:
    DEEPEST = 64  # more than any token may have; it stops at a list that holds itself


def snapshot(item):
    """Return a copy that means the same as input, and shares nothing that can change."""
    return copied(item, 0)


cdef inline bint is_constant(item) noexcept:
    return isinstance(item, (str, float, int, bytes)) or item is None


cdef inline object copied(item, int depth):
    return item if is_constant(item) else copy_of(item, depth + 1)


cdef object copy_of(item, int depth):
    if depth > DEEPEST:
        raise DataError(f"the data is nested more than {DEEPEST} deep")
    if isinstance(item, dict):
        return copy_of_dict(item, depth)
    if isinstance(item, (list, tuple)):
        return [copied(each, depth) for each in item]
    if isinstance(item, NDARRAY):
        return copy_of_array(item, depth)
    if isinstance(item, (frozenset, SCALAR)):
        return item
    if is_frame(item):
        frame = Frame.of(item)
        return Frame(frame.columns, copy_of_array(frame.cells, depth))
    if isinstance(item, set) or hasattr(item, "tocsr"):
        return item.copy()
    if isinstance(item, Mapping):
        return copy_of_dict(dict(item), depth)
    if hasattr(item, "keys") and hasattr(item, "copy"):  # a pandas Series
        return item.copy()
    if np.iterable(item):
        return [copied(each, depth) for each in item]
    return float(item) if getattr(item, "shape", None) == () else item  # a tensor's element


cdef object copy_of_dict(item, int depth):
    cdef Py_ssize_t position = 0
    cdef PyObject* key
    cdef PyObject* value
    copy = PyDict_Copy(item)
    while PyDict_Next(copy, &position, &key, &value):  # values may be replaced meanwhile
        if not is_constant(<object>value):
            copy[<object>key] = copy_of(<object>value, depth + 1)
    return copy


cdef object copy_of_array(array, int depth):
    copy = array.copy()
    if copy.dtype.hasobject:
        cells = copy.reshape(-1)
        for place, cell in enumerate(cells.tolist()):
            if not is_constant(cell):
                cells[place] = copy_of(cell, depth + 1)
    return copy
