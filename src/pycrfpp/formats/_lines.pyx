"""Write and read the two long sections of CRF++'s text model: its features and its weights."""

from libc.math cimport fabs, frexp
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memcpy

from pycrfpp.text.digits cimport put_byte, put_digits, put_integer

import numpy as np

from pycrfpp.errors import ModelError
from pycrfpp.text._cells import count_lines

cdef enum:
    DECIMALS = 16
    WEIGHT_BYTES = 2 * DECIMALS + 3  # limits.WEIGHT has 16 digits
    ID_BYTES = 12
    MOST_DIGITS = 19  # that an unsigned 64-bit number always holds

cdef double[MOST_DIGITS + 1] POWERS = [10.0 ** power for power in range(MOST_DIGITS + 1)]


def format_features(names, const int32_t[::1] ids, const int32_t[::1] order):
    """Return an `ID NAME` line for each feature, in this order."""
    cdef const uint8_t[::1] text = names.text
    cdef const int64_t[::1] offsets = names.offsets
    result = np.empty(text.shape[0] + ID_BYTES * order.shape[0] + 1, np.uint8)
    cdef uint8_t[::1] view = result
    cdef uint8_t* out = &view[0]
    cdef int64_t i, k, size
    with nogil:
        for k in range(order.shape[0]):
            i = order[k]
            out, size = put_byte(put_integer(out, ids[i]), c" "), offsets[i + 1] - offsets[i]
            memcpy(out, &text[offsets[i]], size)
            out = put_byte(out + size, c"\n")
    return result[:out - &view[0]]


def format_weights(const float[::1] weights):
    """Return a line for each weight, with 16 decimals, exactly rounded."""
    result = np.empty(WEIGHT_BYTES * weights.shape[0] + 1, np.uint8)
    cdef uint8_t[::1] view = result
    cdef uint8_t* out = &view[0]
    cdef int64_t i, whole
    cdef uint64_t decimals
    with nogil:
        for i in range(weights.shape[0]):
            out[0], whole = c"-", <int64_t>fabs(weights[i])
            out = put_byte(put_integer(out + (weights[i] < 0), whole), c".")
            decimals = decimals_of(fabs(weights[i]) - whole)
            out = put_digits(out, decimals // 100_000_000, DECIMALS // 2)
            out = put_byte(put_digits(out, decimals % 100_000_000, DECIMALS // 2), c"\n")
    return result[:out - &view[0]]


cdef inline uint64_t decimals_of(double fraction) noexcept nogil:
    """Return fraction * 10^16, ties to even. A float32's 24 bits times 5^16 fit in 62."""
    cdef int exponent
    cdef uint64_t scaled = <uint64_t>(frexp(fraction, &exponent) * (1 << 24)) * 152587890625ULL
    cdef int shift = 24 - exponent - DECIMALS
    if shift > 62:
        return 0
    return (scaled + (1ULL << (shift - 1)) - 1 + ((scaled >> shift) & 1)) >> shift


cdef inline int64_t end_of_line(const uint8_t[::1] text, int64_t start) noexcept nogil:
    cdef const void* end = memchr(&text[0] + start, c"\n", text.shape[0] - start)
    return <const uint8_t*>end - &text[0] if end else text.shape[0]


cdef object refusal(const uint8_t[::1] text, int64_t position, str cause):
    if position >= text.shape[0]:
        return ModelError("it is cut short")
    return ModelError(f"line {count_lines(text[:position]) + 1} {cause}")


def parse_features(const uint8_t[::1] text, int64_t start):
    """Read up to an empty line. Return the ids, the names' starts and stops, and the end."""
    cdef int64_t i, at, number, end = start, count = 0, size = text.shape[0]
    while end < size and text[end] != c"\n":
        end, count = end_of_line(text, end) + 1, count + 1
    if end >= size:
        raise ModelError("it is cut short")
    ids, spans = np.empty(count, np.int32), np.empty((2, count), np.int64)
    cdef int32_t[::1] id_view = ids
    cdef int64_t[:, ::1] span_view = spans
    for i in range(count):
        at, number = start, 0
        while c"0" <= text[at] <= c"9" and number <= INT32_MAX:
            number, at = 10 * number + text[at] - c"0", at + 1
        if at == start or number > INT32_MAX or text[at] not in b" \t":
            raise refusal(text, start, "is not an id, a space and a feature")
        id_view[i], span_view[0, i], span_view[1, i] = number, at + 1, end_of_line(text, at)
        start = span_view[1, i] + 1
    return ids, spans[0], spans[1], end + 1


def parse_weights(const uint8_t[::1] text, int64_t start, int64_t count):
    """Read `count` lines of one number each, which must be the last of the text."""
    weights = np.empty(count, np.float32)
    cdef float[::1] out = weights
    cdef int64_t i, at, first, point, size = text.shape[0]
    cdef uint64_t digits
    for i in range(count):
        if start >= size:
            raise ModelError("it is cut short")
        at = first = start + (text[start] == c"-")
        digits, point = 0, 0
        while at < size:
            if c"0" <= text[at] <= c"9":
                digits = 10 * digits + (text[at] - c"0")
            elif text[at] == c"." and not point:
                point = at + 1
            else:
                break
            at += 1
        if point and 1 < at - first <= MOST_DIGITS + 1 and at < size and text[at] == c"\n":
            out[i] = <float>(digits / POWERS[at - point] * (1 - 2 * (first - start)))
        else:  # not as CRF++ writes it, such as 0 or 1e-05
            at = end_of_line(text, start)
            try:
                out[i] = float(bytes(text[start:at]))
            except ValueError:
                raise refusal(text, start, "is not a weight") from None
        start = at + 1
    if start < size and bytes(text[start:]).strip():
        raise refusal(text, start, "is past the number of weights that the header gives")
    return weights
