cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint64_t

from pycrfpp.text._growing cimport Growing

cdef enum:
    STEM_BITS = 9  # room for the keys of a large feature function

cdef struct Stem:
    PyObject* source  # the dict key that it ends with
    int32_t parent  # the stop of the stem before that key
    int32_t start  # its span in the text, with a colon at the end
    int32_t stop
    uint64_t bare_key  # without the colon
    uint64_t key


@cython.final
cdef class HashedTokens(list):
    cdef bytes arrays  # the tokens' end offsets, then the features' keys, then their values
    cdef int64_t features
    cdef bint has_text, has_values


@cython.final
cdef class Walker:
    cdef Growing text, keys, values, spans, token_offsets, sequence_offsets
    cdef list exact_values  # if given, it gets each feature's value before it is rounded to float32
    cdef Stem[1 << STEM_BITS] stems
    cdef list sources  # keeps the stems' keys alive, so that no address comes to mean another
    cdef readonly dict vectors  # stem -> the tokens that have it, and their arrays
    cdef list path  # after an error, the keys that lead to it, innermost first
    cdef str encoding
    cdef bint training, has_text, has_values
    cdef bint keeps_names  # if not, it has only the features' keys, and `pieces` cannot be used
    cdef int64_t token, sequence_start

    cdef int walk(self, item, const Stem* parent, int depth) except -1
    cdef int walk_list(self, list names, const Stem* parent) except -1
    cdef int walk_dict(self, item, const Stem* parent, int depth) except -1
    cdef int add_entry(self, const Stem* parent, key, value, int depth) except -1
    cdef int add_other(self, Stem stem, value, int depth) except -1
    cdef const Stem* stem_of(self, const Stem* parent, key) except NULL
    cdef Stem new_stem(self, const Stem* parent, key) except *
    cdef uint64_t append(self, uint64_t key, string) except? 0
    cdef int add_string(self, const Stem* stem, string) except -1
    cdef int add_number(self, const Stem* stem, double value) except -1
    cdef int add_feature(self, uint64_t key, double value, int32_t start, int32_t stop,
                         Py_ssize_t tail) except -1
    cdef int add_vector(self, const Stem* stem, array) except -1
    cdef int64_t read_alone(self, sequence) except -1
    cpdef int64_t add(self, sequence, int64_t number) except -1
    cpdef keep_first(self, int64_t count)
