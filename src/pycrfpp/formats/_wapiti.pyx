"""Read and write the long lists of a Wapiti model: its strings and its weights."""

from libc.math cimport fabs, frexp
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memchr, memcpy

import re

import numpy as np

from pycrfpp.errors import ModelError
from pycrfpp.text._cells import count_lines

from pycrfpp.text.digits cimport put_byte, put_integer

cdef enum:
    MOST_DIGITS = 18  # that always fit in an int64
    SHORTEST_LINE = 3  # as in "0=1", the last of a file
    STRING_EXTRA = MOST_DIGITS + 3  # the length, a colon, a comma and a line break
    WEIGHT_LINE = MOST_DIGITS + 18  # the index, then as in "=-0x1.ffffffp-149" and a line break
    FRACTION_BITS = 24  # six hexadecimal digits, which hold the 23 bits of a float32

cdef const char* HEX_DIGITS = "0123456789abcdef"
# How Wapiti ends each weight. A last line that lacks both this and its line break has lost digits.
cdef object EXPONENT = re.compile(rb"(p[-+]\d|e[-+]\d\d)")


cdef object refusal(const uint8_t[::1] text, int64_t position, str cause):
    return ModelError(f"line {count_lines(text[:position]) + 1} {cause}")


cdef inline int64_t read_number(const uint8_t[::1] text, int64_t* position,
                                uint8_t separator) noexcept:
    """Read digits and the separator after them, and move past both. Return -1 if they are not."""
    cdef int64_t at = position[0], number = 0
    cdef int64_t end = min(text.shape[0] - 1, at + MOST_DIGITS)
    while at < end and c"0" <= text[at] <= c"9":
        number, at = 10 * number + text[at] - c"0", at + 1
    if at == position[0] or text[at] != separator:
        return -1
    position[0] = at + 1
    return number


def parse_strings(const uint8_t[::1] text, int64_t start, int64_t count):
    """Read `count` strings. Return where each starts and stops, and where the list ends."""
    cdef int64_t i, at, length, size = text.shape[0]
    if count > (size - start) // SHORTEST_LINE:
        raise ModelError("it is cut short")
    spans = np.empty((2, count), np.int64)
    cdef int64_t[:, ::1] out = spans
    for i in range(count):
        at = start
        length = read_number(text, &at, c":")
        if start + SHORTEST_LINE > size or at + length + 2 > size:
            raise ModelError("it is cut short")
        if length <= 0 or text[at + length] != c",":
            raise refusal(text, start, "is not a length, a colon, that many bytes and a comma")
        out[0, i], out[1, i] = at, at + length
        start = min(size, at + length + 2 + (text[at + length + 1] == c"\r"))
    return spans[0], spans[1], start


def parse_weights(const uint8_t[::1] text, int64_t start, int64_t count):
    """Read `count` weights, which must end the text. Return their indices and their values."""
    cdef int64_t i, at, size = text.shape[0]
    cdef const char* data = <const char*>&text[0]
    cdef const char* end
    if count > (size - start) // SHORTEST_LINE:
        raise ModelError("it is cut short")
    indices, weights = np.empty(count, np.int64), np.empty(count, np.float32)
    cdef int64_t[::1] index_view = indices
    cdef float[::1] weight_view = weights
    from_hex = float.fromhex  # unlike C's strtod, Python's parsers ignore the locale
    for i in range(count):
        at = start
        end = <const char*>memchr(data + start, c"\n", size - start)
        if not end:
            end = data + size
            if not EXPONENT.search(data[start:size]):
                raise ModelError("it is cut short")
        index_view[i] = read_number(text, &at, c"=")
        try:
            if index_view[i] < 0:
                raise ValueError
            number = data[at:end - data].decode("ascii")
            is_hex = memchr(data + at, c"x", end - data - at) != NULL
            weight_view[i] = from_hex(number) if is_hex else float(number)
        except (ValueError, OverflowError):
            raise refusal(text, start, "is not an index, an equals sign and a weight") from None
        start = min(size, end - data + 1)
    if bytes(text[start:]).strip():
        raise refusal(text, start, "is past the number of weights that the header gives")
    return indices, weights


def format_strings(strings):
    """Return a `LENGTH:TEXT,` line for each string. None may be empty."""
    cdef const uint8_t[::1] text = strings.text
    cdef const int64_t[::1] offsets = strings.offsets
    cdef int64_t i, size, count = offsets.shape[0] - 1
    result = np.empty(text.shape[0] + STRING_EXTRA * count + 1, np.uint8)
    cdef uint8_t[::1] view = result
    cdef uint8_t* out = &view[0]
    with nogil:
        for i in range(count):
            size = offsets[i + 1] - offsets[i]
            out = put_byte(put_integer(out, size), c":")
            memcpy(out, &text[offsets[i]], size)
            out = put_byte(put_byte(out + size, c","), c"\n")
    return result[:out - &view[0]]


def format_weights(const int64_t[::1] indices, const float[::1] weights):
    """Return an `INDEX=WEIGHT` line for each weight, in C's exact hexadecimal form.

    The weights must be finite and not zero.
    """
    result = np.empty(WEIGHT_LINE * weights.shape[0] + 1, np.uint8)
    cdef uint8_t[::1] view = result
    cdef uint8_t* out = &view[0]
    cdef int64_t i, bits
    cdef int exponent, digit
    with nogil:
        for i in range(weights.shape[0]):
            out = put_byte(put_integer(out, indices[i]), c"=")
            if weights[i] < 0:
                out = put_byte(out, c"-")
            # frexp gives a number in [0.5, 1), and the form needs one in [1, 2).
            bits = <int64_t>(2 * frexp(fabs(weights[i]), &exponent) * (1 << FRACTION_BITS))
            exponent -= 1
            memcpy(out, b"0x1.", 4)
            out += 4
            for digit in range(1, FRACTION_BITS // 4 + 1):
                out = put_byte(out, HEX_DIGITS[bits >> (FRACTION_BITS - 4 * digit) & 15])
            out = put_byte(put_byte(out, c"p"), c"-" if exponent < 0 else c"+")
            out = put_byte(put_integer(out, abs(exponent)), c"\n")
    return result[:out - &view[0]]
