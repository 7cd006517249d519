"""Walk tokens that are dicts or lists of strings, and name features as python-crfsuite does.

A name is a stem, made of dict keys and colons, and a tail. The same few key objects come back at
every token, so a stem is copied and hashed once, and then found by its key's address.
"""

cimport cython
from cpython.dict cimport PyDict_Next
from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_GET_LENGTH
from libc.math cimport fabs
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t, uintptr_t
from libc.string cimport memcpy

from pycrfpp.features._hashing cimport (
    POWERS, STEP, followed_by, multiply_add, piece_of, reduced, scattered, short_digest)
from pycrfpp.support.memory cimport CACHE_LINE, prefetch
from pycrfpp.text._growing cimport Growing

from collections.abc import Collection

import numpy as np

from pycrfpp import limits
from pycrfpp.errors import DataError, LimitError
from pycrfpp.features._snapshot import snapshot
from pycrfpp.features.frames import Frame, is_frame

cdef extern from "Python.h":
    bint PyUnicode_IS_COMPACT_ASCII(object string)

cdef object UINT8 = np.dtype(np.uint8), INT32 = np.dtype(np.int32), INT64 = np.dtype(np.int64)
cdef object NDARRAY = np.ndarray, FLOAT32 = np.dtype(np.float32), UINT64 = np.dtype(np.uint64)
cdef double LARGEST = limits.VALUE
cdef enum:
    DEEPEST = 32  # how far dicts may be nested, which stops at one that holds itself

cdef Stem ROOT = Stem(NULL, 0, 0, 0, 1, 1)


@cython.final
cdef class HashedTokens(list):
    """A copy of a sequence's tokens, which nobody may change, with their features' keys."""

    def __init__(self, sequence):
        cdef Walker walker = Walker(None, False)
        tokens = snapshot(sequence)
        walker.read_alone(tokens)
        self.extend(tokens_of(tokens))
        if not walker.vectors:
            self.arrays = (walker.token_offsets.start[8:walker.token_offsets.size]
                           + walker.keys.start[:walker.keys.size]
                           + walker.values.start[:walker.values.size])
            self.features = walker.keys.size // 8
            self.has_text, self.has_values = walker.has_text, walker.has_values

    def __reduce__(self):
        return list, (list(self),)  # keys are never saved


@cython.final
cdef class Walker:
    """Collects the keys and values of the features of some sequences, and their names.

    An encoding of None is UTF-8. Features of value 0 are kept only for `training`.
    """

    def __cinit__(self, str encoding, bint training, list exact_values=None):
        self.text, self.keys, self.values, self.spans = roomy(8), roomy(8), roomy(4), roomy(16)
        self.sources, self.vectors, self.path = [], {}, []
        self.encoding, self.training, self.exact_values = encoding, training, exact_values
        self.keeps_names = True
        self.token_offsets, self.sequence_offsets = Growing(), Growing()
        self.token_offsets.add_int64(0)
        self.sequence_offsets.add_int64(0)

    cdef int walk(self, item, const Stem* parent, int depth) except -1:
        if isinstance(item, dict):
            return self.walk_dict(item, parent, depth)
        if type(item) is list:
            return self.walk_list(item, parent)
        if isinstance(item, (set, frozenset)):  # so that no model depends on Python's hash seed
            return self.walk_list(sorted(item, key=repr), parent)
        if isinstance(item, NDARRAY):
            if item.dtype.kind not in "OSU":
                return self.add_vector(parent, item)
        elif not isinstance(item, (list, tuple)) and not is_collection_of_names(item):
            raise TypeError(f"without a template, a token is a dict or a list of strings, "
                            f"not {type(item).__name__}")
        return self.walk_list(list(item), parent)

    cdef int walk_list(self, list names, const Stem* parent) except -1:
        cdef Py_ssize_t i
        for i in range(len(names)):  # the strings lie scattered in memory, so ask for all at once
            prefetch(PyList_GET_ITEM(names, i))
            prefetch(<char*>PyList_GET_ITEM(names, i) + CACHE_LINE)
        for name in names:
            if not isinstance(name, str) and isinstance(name, float):
                raise TypeError(f"{name} is of type float, not a string. "
                                "For a vector, pass a NumPy array")
            self.add_string(parent, name)
        return 0

    cdef inline int walk_dict(self, item, const Stem* parent, int depth) except -1:
        cdef Py_ssize_t position = 0
        cdef PyObject* key_address
        cdef PyObject* value_address
        try:
            while PyDict_Next(item, &position, &key_address, &value_address):
                key, value = <object>key_address, <object>value_address
                self.add_entry(parent, key, value, depth)
        except Exception:
            self.path.append(key)
            raise
        return 0

    cdef inline int add_entry(self, const Stem* parent, key, value, int depth) except -1:
        cdef const Stem* stem = self.stem_of(parent, key)
        if value is True or value is False:
            return self.add_number(stem, value is True)
        if isinstance(value, (str, bytes)):
            return self.add_string(stem, value)
        if type(value) is float or type(value) is int:
            return self.add_number(stem, value)
        return self.add_other(stem[0], value, depth)  # a copy, since inner keys may take its slot

    cdef int add_other(self, Stem stem, value, int depth) except -1:
        if isinstance(value, NDARRAY) and value.ndim:
            return self.walk(value, &stem, depth)
        if isinstance(value, (dict, list, tuple, set, frozenset)):
            if depth >= DEEPEST:
                raise ValueError(f"values are nested more than {DEEPEST} deep")
            return self.walk(value, &stem, depth + 1)
        if not hasattr(value, "__float__") or isinstance(value, np.complexfloating):
            raise TypeError(f"a value cannot be of type {type(value).__name__}")
        return self.add_number(&stem, value)

    cdef inline const Stem* stem_of(self, const Stem* parent, key) except NULL:
        cdef uint64_t mixed = scattered(<uintptr_t><PyObject*>key + parent.stop)
        cdef Stem* stem = &self.stems[(mixed >> (64 - STEM_BITS)) & <uint64_t>-2]
        if stem.source == <PyObject*>key and stem.parent == parent.stop:
            return stem
        # Each place has two slots, or two keys that share one would drive each other out.
        if stem[1].source == <PyObject*>key and stem[1].parent == parent.stop:
            return stem + 1
        stem[1], stem[0] = stem[0], self.new_stem(parent, key)
        return stem

    cdef Stem new_stem(self, const Stem* parent, key) except *:
        cdef Py_ssize_t start = self.text.size, size = parent.stop - parent.start
        self.text.extend(size)
        memcpy(self.text.start + start, self.text.start + parent.start, size)
        cdef uint64_t bare = self.append(parent.key, key)
        cdef uint8_t* colon = <uint8_t*>self.text.extend(1)
        colon[0] = c":"
        self.sources.append(key)
        return Stem(<PyObject*>key, parent.stop, <int32_t>start, <int32_t>self.text.size, bare,
                    followed_by(bare, piece_of(colon, 0, 1)))

    cdef inline uint64_t append(self, uint64_t key, string) except? 0:
        """Add a string to the text. Return the key of the name that it continues."""
        cdef Py_ssize_t start = self.text.size
        self.has_text |= self.text.add_text(string, self.encoding)
        check_size(self.text)
        return followed_by(key, piece_of(<uint8_t*>self.text.start, start, self.text.size))

    cdef inline int add_string(self, const Stem* stem, string) except -1:
        cdef Py_ssize_t size, tail = self.text.size
        cdef uint64_t key
        if type(string) is str and PyUnicode_IS_COMPACT_ASCII(string):  # as nearly all names are
            key, size = continued_by_ascii(stem.key, string), PyUnicode_GET_LENGTH(string)
            if self.keeps_names:
                memcpy(self.text.extend(size), PyUnicode_DATA(string), size)
                check_size(self.text)
        else:
            key = self.append(stem.key, string)
            if not self.keeps_names:
                self.text.size = tail
        return self.add_feature(key, 1, stem.start, stem.stop, tail)

    cdef inline int add_number(self, const Stem* stem, double value) except -1:
        if not fabs(value) <= LARGEST:
            raise ValueError(f"{value} is not a number between -{LARGEST:g} and {LARGEST:g}")
        if value == 0 and not self.training:
            return 0
        self.has_values |= value != 1
        return self.add_feature(stem.bare_key, value, stem.start, stem.stop - 1, self.text.size)

    cdef inline int add_feature(self, uint64_t key, double value, int32_t start, int32_t stop,
                                Py_ssize_t tail) except -1:
        (<uint64_t*>self.keys.extend(8))[0] = reduced(key)
        (<float*>self.values.extend(4))[0] = <float>value
        if not self.keeps_names:
            return 0
        if self.exact_values is not None:
            self.exact_values.append(value)
        cdef int32_t* spans = <int32_t*>self.spans.extend(16)
        spans[0], spans[1], spans[2], spans[3] = start, stop, <int32_t>tail, <int32_t>self.text.size
        return 0

    cdef int add_vector(self, const Stem* stem, array) except -1:
        tokens, arrays = self.vectors.setdefault(self.text.start[stem.start:stem.stop], ([], []))
        if tokens and tokens[len(tokens) - 1] == self.token:
            raise ValueError("two vectors of the token have the same name")
        tokens.append(self.token)
        arrays.append(array)
        return 0

    cdef int64_t read_alone(self, sequence) except -1:
        """Forget all but the stems, and read a sequence for tagging. Return its length."""
        self.keep_first(0)
        self.keeps_names = self.has_text = self.has_values = False
        if type(sequence) is not HashedTokens:
            return self.add(sequence, 0)
        cdef HashedTokens hashed = <HashedTokens>sequence
        if hashed.arrays is None or (hashed.has_text and self.encoding is not None):
            return self.add(sequence, 0)
        cdef const char* arrays = hashed.arrays
        cdef int64_t features = hashed.features, length = (len(hashed.arrays) - 12 * features) // 8
        memcpy(self.token_offsets.extend(8 * length), arrays, 8 * length)
        memcpy(self.keys.extend(8 * features), arrays + 8 * length, 8 * features)
        memcpy(self.values.extend(4 * features), arrays + 8 * (length + features), 4 * features)
        self.sequence_offsets.add_int64(length)
        self.has_text, self.has_values = hashed.has_text, hashed.has_values
        return length

    cpdef int64_t add(self, sequence, int64_t number) except -1:
        """Read a sequence, which errors call by this number. Return how many tokens it has."""
        try:
            for item in tokens_of(sequence):
                self.walk(item, &ROOT, 0)
                self.token_offsets.add_int64(self.values.size // 4)
                self.token += 1
        except TokenForSequence:
            raise DataError(f"sequence {number} is a dict, but a sequence is a list with a dict "
                            "for each token. If these dicts are the tokens of one sequence, put "
                            "them in a list of their own, and their labels too") from None
        except (TypeError, ValueError, OverflowError) as error:
            keys = "".join([f", key {key!r:.60}" for key in reversed(self.path)])
            kind = LimitError if isinstance(error, LimitError) else DataError
            position = self.token - self.sequence_start
            raise kind(f"sequence {number}, token {position}{keys}: {error}") from error
        cdef int64_t length = self.token - self.sequence_start
        self.sequence_offsets.add_int64(self.token)
        self.sequence_start = self.token
        return length

    def add_all(self, sequences, int64_t number):
        """Read sequences, the first of which has this number."""
        for sequence in sequences:
            self.add(sequence, number)
            number += 1

    cpdef keep_first(self, int64_t count):
        """Forget the vectors, and all but `count` sequences, even if the last `add` failed."""
        if not 0 <= count < self.sequence_offsets.size // 8:
            raise IndexError(count)
        self.token = self.sequence_start = (<int64_t*>self.sequence_offsets.start)[count]
        cdef int64_t features = (<int64_t*>self.token_offsets.start)[self.token]
        self.sequence_offsets.size, self.token_offsets.size = 8 * (count + 1), 8 * (self.token + 1)
        self.keys.size, self.values.size = 8 * features, 4 * features
        self.spans.size = 16 * features
        if self.vectors or self.path:
            self.vectors, self.path = {}, []

    def finish(self):
        """Return the offsets of the sequences and of the tokens, the features' keys, their values
        or None, and whether any name came from a str beyond ASCII. Nothing may be added later.
        """
        self.sources = None
        return (self.sequence_offsets.array(INT64), self.token_offsets.array(INT64),
                self.keys.array(UINT64), self.values.array(FLOAT32) if self.has_values else None,
                self.has_text)

    def pieces(self, chosen):
        """Return the text, and the spans [chosen, 2, 2] of some features' stems and tails."""
        return self.text.array(UINT8), self.spans.array(INT32).reshape(-1, 2, 2).take(chosen, 0)


cdef inline uint64_t continued_by_ascii(uint64_t key, string) noexcept:
    """Return the key of a name that goes on with a compact ASCII str, which is read in place.

    Its characters follow the object's header, so `short_digest` may read the 8 bytes before them.
    """
    cdef const uint8_t* text = <const uint8_t*>PyUnicode_DATA(string) - 8
    cdef int64_t at = 8, stop = 8 + PyUnicode_GET_LENGTH(string)
    while stop - at > STEP:
        at += STEP
        key = multiply_add(key, POWERS[STEP], short_digest(text, at, STEP))
    return multiply_add(key, POWERS[stop - at], short_digest(text, stop, stop - at))


cdef inline int check_size(Growing text) except -1:
    if text.size > INT32_MAX // 2:  # spans have 32 bits
        raise LimitError("its sequence has over 1 GiB of names")
    return 0


cdef bint is_collection_of_names(item):
    """Text would be read a character at a time, and a mapping would lose its values."""
    return isinstance(item, Collection) and not (isinstance(item, (str, bytes))
                                                 or hasattr(item, "keys"))


class TokenForSequence(Exception):
    """A dict stands where a list of dicts should."""


cdef object tokens_of(sequence):
    """Return an iterable of a sequence's tokens."""
    if isinstance(sequence, (list, tuple, NDARRAY)):
        return sequence
    if isinstance(sequence, dict):
        raise TokenForSequence
    if is_frame(sequence):
        return Frame.of(sequence).records()
    if hasattr(sequence, "items") and not np.iterable(sequence):  # python-crfsuite's ItemSequence
        return sequence.items()
    return map(snapshot, sequence)  # vectors are read last, and a generator may refill them


cdef Growing roomy(Py_ssize_t feature_bytes):
    """Return an empty array that a short sequence will not outgrow."""
    cdef Growing array = Growing()
    array.extend(256 * feature_bytes)
    array.size = 0
    return array


def numerals(bytes stem, const int64_t[::1] numbers):
    """Return the text and offsets of names that are a stem and then a number, in decimal."""
    cdef Growing text = Growing(), offsets = Growing()
    cdef char[20] digits
    cdef Py_ssize_t i, size
    cdef uint64_t rest
    offsets.add_int64(0)
    for i in range(numbers.shape[0]):
        rest, size = numbers[i], 0
        while rest or not size:
            size += 1
            digits[20 - size], rest = c"0" + rest % 10, rest // 10
        text.add_text(stem, None)
        memcpy(text.extend(size), digits + 20 - size, size)
        offsets.add_int64(text.size)
    return text.array(UINT8), offsets.array(INT64)
