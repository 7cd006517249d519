"""Find tokens and sentences in a str. tokenizer.py gives the rules, and each character's class.

Comments such as WB4 and SB8 name rules of Unicode Standard Annex 29, "Unicode Text Segmentation".
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint16_t

from pycrfpp.text._growing cimport Growing

import numpy as np

from pycrfpp.text import breaks

cdef extern from "Python.h":
    int PyUnicode_KIND(object text)
    void* PyUnicode_DATA(object text)
    Py_UCS4 PyUnicode_READ(int kind, const void* data, Py_ssize_t index)

cdef enum:  # the bits of `breaks.Class`, in its order
    KNOWN = 1
    SPACE = 1 << 1
    NEWLINE = 1 << 2
    PARAGRAPH = 1 << 3
    LETTER = 1 << 4
    LOWER = 1 << 5
    UPPER = 1 << 6
    DIGIT = 1 << 7
    CONNECTOR = 1 << 8
    EXTEND = 1 << 9
    MID_LETTER = 1 << 10
    MID_NUMBER = 1 << 11
    REGIONAL = 1 << 12
    TERMINAL = 1 << 13
    CLOSE = 1 << 14
    CONTINUE = 1 << 15
    WORD = LETTER | DIGIT | CONNECTOR

cdef enum:
    JOINER = 0x200D  # makes one emoji of two
    SHORT_WORD = 3  # letters: "Mr" and "Gen" before a full stop are more likely titles than ends
    WRAPPED_LINE = 55  # characters; editors wrap at 65 or more, and most headlines are shorter
    LONGEST_SENTENCE = 10000  # tokens, so that text with no punctuation needs no huge lattice

cdef object INT64 = np.dtype(np.int64)
cdef uint16_t[0x110000] CLASSES  # filled in as characters are met


cdef inline int class_of(Py_UCS4 character) except -1:
    if not CLASSES[character]:
        CLASSES[character] = breaks.class_of(character)
    return CLASSES[character]


@cython.final
cdef class Splitter:
    """The work on one text, by the rules of a `Tokenizer`."""

    cdef str text, joiners, prefixes
    cdef object rules
    cdef int kind
    cdef const void* data
    cdef Py_ssize_t length
    cdef bint by_characters, keeps_stops, keeps_hyphens
    cdef Growing spans

    def __cinit__(self, str text, rules):
        self.text, self.length, self.rules = text, len(text), rules
        self.kind, self.data = PyUnicode_KIND(text), PyUnicode_DATA(text)
        self.joiners, self.prefixes = rules.joiners, rules.prefixes
        self.by_characters, self.keeps_stops = rules.unit == "characters", rules.keeps_stops
        self.keeps_hyphens, self.spans = rules.keeps_hyphens, Growing()

    cdef inline Py_UCS4 at(self, Py_ssize_t i) noexcept:
        return PyUnicode_READ(self.kind, self.data, i) if i < self.length else <Py_UCS4>ord(" ")

    cdef inline int class_at(self, Py_ssize_t i) except -1:
        return class_of(self.at(i))

    def split(self):
        """Return the tokens as [tokens, 2] starts and stops, and each sentence's first token."""
        cdef Py_ssize_t start = 0, stop
        cdef int found
        while start < self.length:
            found, stop = self.class_at(start), start + 1
            if found & SPACE or (found & EXTEND and not self.by_characters):
                pass  # a mark with no character before it belongs to the space (WB4)
            elif self.by_characters:
                self.add(start, stop)
            elif found & WORD or (self.class_at(stop) & WORD and self.at(start) in self.prefixes):
                stop = self.add_word(start)
            else:
                stop = self.symbol_end(start)
                self.add(start, stop)
            start = stop
        spans = self.spans.array(INT64).reshape(-1, 2)
        return spans, self.sentences(spans)

    # Tokens

    cdef inline int add(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        self.spans.add_int64(start)
        return self.spans.add_int64(stop)

    cdef inline Py_ssize_t after(self, Py_ssize_t i) except -1:
        """Return the end of character i with its combining marks (WB4)."""
        i += 1
        while self.class_at(i) & EXTEND:
            i += 1
        return i

    cdef Py_ssize_t symbol_end(self, Py_ssize_t start) except -1:
        cdef Py_ssize_t stop = self.after(start)
        cdef Py_UCS4 first = self.at(start)
        if class_of(first) & self.class_at(stop) & REGIONAL:  # a flag (WB15)
            stop = self.after(stop)
        while self.at(stop - 1) == JOINER and self.at(stop) > 0x2600:  # WB3c
            stop = self.after(stop)
        while first in ".-" and self.at(stop) == first:  # an ellipsis, or a dash
            stop += 1
        return stop

    cdef Py_ssize_t add_word(self, Py_ssize_t start) except -1:
        """Add the word that begins here, as one token or with its clitics apart. Return its end."""
        cdef Py_ssize_t stop = self.after(start), following
        cdef int last = self.class_at(start), middle, coming
        cdef Py_ssize_t inner_stop = -1  # the last full stop after a letter
        cdef bint has_apostrophe = False
        cdef Py_UCS4 character
        while True:
            character = self.at(stop)
            middle = class_of(character)
            if middle & SPACE:
                break
            following = self.after(stop)
            if middle & WORD:  # WB5, WB8 to WB10, WB13a and WB13b
                last, stop = middle, following
                continue
            coming = self.class_at(following)
            if character == ":" and self.at(stop + 1) == "/" and self.at(stop + 2) == "/":
                stop = self.address_end(stop)
                self.add(start, stop)
                return stop
            if not (coming & WORD and (
                    (middle & MID_LETTER and last & coming & LETTER)  # WB6 and WB7
                    or (middle & MID_NUMBER and last & coming & DIGIT)  # WB11 and WB12
                    or character in self.joiners)):
                break
            if character == "." and last & LETTER:
                inner_stop = stop
            has_apostrophe |= character in "'\u2019"
            stop = following
        if self.keeps_stops and character == "." and self.at(stop + 1) != ".":
            # "U.S." and "J." keep it, and "example.com" does not.
            if (0 <= inner_stop == stop - 2 or (stop == start + 1 and last & UPPER)
                    or self.text[start:stop + 1].lower() in self.rules.whole):
                stop += 1
        elif self.keeps_hyphens and character == "-" and last & LETTER:
            stop += self.at(stop + 1) in " ,"
        if has_apostrophe and (following := self.rules.clitic_boundary(self.text[start:stop])):
            self.add(start, start + following)
            start += following
        self.add(start, stop)
        return stop

    cdef Py_ssize_t address_end(self, Py_ssize_t stop) except -1:
        """A web address runs on over printable ASCII, less any punctuation at its end."""
        while " " < self.at(stop) < 127 and self.at(stop) not in '<>"':
            stop += 1
        while not (self.class_at(stop - 1) & WORD or self.at(stop - 1) == "/"):
            stop -= 1
        return stop

    # Sentences

    cdef sentences(self, const int64_t[:, ::1] spans):
        cdef Growing firsts = Growing()
        cdef Py_ssize_t t, first = 0, terminal = -1  # the token that may end the sentence
        cdef Py_ssize_t line = 0  # the first token of the line at hand
        cdef int found, lines
        cdef bint ends, spaced
        firsts.add_int64(0)
        for t in range(spans.shape[0]):
            found = self.class_at(spans[t, 0])
            if t:
                spaced = spans[t - 1, 1] < spans[t, 0]
                lines = self.line_ends(spans[t - 1, 1], spans[t, 0])
                if lines:  # SB4, but a sentence may have been wrapped
                    ends = lines > 1 or terminal >= 0 or not (
                        found & LOWER or spans[t - 1, 1] - spans[line, 0] >= WRAPPED_LINE)
                elif terminal < 0 or (not spaced and found & (CLOSE | TERMINAL)):  # SB9
                    ends = False
                else:
                    ends, terminal = self.ends_sentence(spans, terminal, t), -1
                if ends or t - first == LONGEST_SENTENCE:
                    firsts.add_int64(t)
                    first = t
                if lines:
                    terminal, line = -1, t
            if found & TERMINAL:
                terminal = t
        if spans.shape[0]:
            firsts.add_int64(spans.shape[0])
        return firsts.array(INT64)

    cdef inline int line_ends(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        """Return 0, 1, or 2 for more line ends than one or the end of a paragraph."""
        cdef int count = 0, found
        cdef Py_ssize_t i
        for i in range(start, stop):
            found = self.class_at(i)
            if found & NEWLINE and not (self.at(i) == "\r" and self.at(i + 1) == "\n"):
                count += 1
            if count > 1 or found & PARAGRAPH:
                return 2
        return count

    cdef bint ends_sentence(self, const int64_t[:, ::1] spans, Py_ssize_t terminal,
                            Py_ssize_t t) except -1:
        """Decide whether a sentence begins at token t, which follows a terminal mark."""
        cdef Py_ssize_t stop = spans[terminal, 0], start
        if self.class_at(spans[t, 0]) & (LOWER | CONTINUE | TERMINAL):  # SB8 and SB8a
            return False
        if self.at(stop) != "." or not terminal:
            return True
        if spans[t - 1, 1] == spans[t, 0]:  # SB6 and SB7
            return False
        start = spans[terminal - 1, 0]
        # Joining two sentences costs little. Parting "St. Louis" would lose an entity.
        return not (spans[terminal - 1, 1] == stop <= start + SHORT_WORD
                    and self.class_at(start) & UPPER
                    and (stop == start + 1 or self.class_at(stop - 1) & LOWER))


def utf8_offsets(str text, const int64_t[::1] offsets):
    """Turn rising offsets in a str into offsets in text.encode("utf-8", "replace")."""
    cdef int kind = PyUnicode_KIND(text)
    cdef const void* data = PyUnicode_DATA(text)
    cdef Py_ssize_t n, i = 0, size = 0
    cdef Py_UCS4 c
    result = np.empty(offsets.shape[0], np.int32)
    cdef int32_t[::1] out = result
    for n in range(offsets.shape[0]):
        while i < offsets[n]:
            c = PyUnicode_READ(kind, data, i)
            size += 1 if 0xD800 <= c <= 0xDFFF else 1 + (c > 0x7F) + (c > 0x7FF) + (c > 0xFFFF)
            i += 1
        out[n] = <int32_t>size
    return result
