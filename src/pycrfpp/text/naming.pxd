# From labels' numbers to a list of their names. It is inline, so nothing is imported at run time.

from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int32_t


cdef inline list names_of(tuple names, const int32_t* numbers, Py_ssize_t count):
    cdef list chosen = PyList_New(count)
    cdef Py_ssize_t t
    for t in range(count):
        name = names[numbers[t]]
        Py_INCREF(name)
        PyList_SET_ITEM(chosen, t, name)
    return chosen
