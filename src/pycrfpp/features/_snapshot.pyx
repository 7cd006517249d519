"""Copy what a generator yields, before the generator can change it.

A generator may refill one list, dict or array, at any depth, each time that it is asked for an
item. `copy.deepcopy` would guard against that too, but is many times slower and cannot copy the
iterators that `itertools.groupby` yields.
"""

from cpython.dict cimport PyDict_Copy, PyDict_Next
from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_List

from collections.abc import Mapping

import numpy as np

from pycrfpp.errors import DataError
from pycrfpp.features.frames import Frame, is_frame

cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(PyObject* item)

cdef object NDARRAY = np.ndarray, SCALAR = np.generic
cdef enum:
    DEEPEST = 64  # more than any token may have; it stops at a list that holds itself


def snapshot(item):
    """Return a copy that means the same as input, and shares nothing that can change."""
    return copied(item, 0)


def snapshots(items):
    """Yield a snapshot of each item, before the next is asked for."""
    for item in items:
        yield detached(<PyObject*>item, 0)


cdef object detached(PyObject* address, int depth):
    """Return a snapshot of an object to which the caller holds one reference.

    If that is the only reference, nobody else can change the object. A list or a dict that was
    made afresh, as most are, is then kept, and only what it shares with others is copied.
    """
    cdef bint is_ours = Py_REFCNT(address) == 1 and depth < DEEPEST
    cdef Py_ssize_t i
    item = <object>address
    if is_ours and type(item) is dict:
        return detach_values(item, depth + 1)
    if is_ours and type(item) is list:
        for i in range(len(<list>item)):
            item[i] = detached(PyList_GET_ITEM(item, i), depth + 1)
        return item
    return copied(item, depth)


cdef inline bint is_constant(item) noexcept:
    return isinstance(item, (str, int, bytes, float)) or item is None  # float is the slowest test


cdef inline object copied(item, int depth):
    return item if is_constant(item) else copy_of(item, depth + 1)


cdef object copy_of(item, int depth):
    if depth > DEEPEST:
        raise DataError(f"the data is nested more than {DEEPEST} deep")
    if isinstance(item, dict):
        return detach_values(PyDict_Copy(item), depth)
    if isinstance(item, (list, tuple)):
        return copy_of_list(item, depth)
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
        return detach_values(dict(item), depth)
    if hasattr(item, "keys") and hasattr(item, "copy"):  # a pandas Series
        return item.copy()
    if np.iterable(item):  # each is copied before the next is asked for
        return [copied(each, depth) for each in item]
    return float(item) if getattr(item, "shape", None) == () else item  # a tensor's element


cdef object detach_values(entries, int depth):
    """Replace each value of a dict that is ours by its snapshot."""
    cdef Py_ssize_t position = 0
    cdef PyObject* key
    cdef PyObject* value
    while PyDict_Next(entries, &position, &key, &value):  # it allows values to be replaced
        if not is_constant(<object>value):
            entries[<object>key] = detached(value, depth)
    return entries


cdef list copy_of_list(items, int depth):
    """Most lists hold only strings, and copying the whole is faster than appending each."""
    cdef list copy = PySequence_List(items)
    cdef Py_ssize_t i
    for i in range(len(copy)):
        if not is_constant(<object>PyList_GET_ITEM(copy, i)):
            copy[i] = copy_of(copy[i], depth + 1)
    return copy


cdef object copy_of_array(array, int depth):
    copy = array.copy()
    if copy.dtype.hasobject:
        cells = copy.reshape(-1)
        for place, cell in enumerate(cells.tolist()):
            if not is_constant(cell):
                cells[place] = copy_of(cell, depth + 1)
    return copy
