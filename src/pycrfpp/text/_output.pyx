"""Write tagged tables as crf_test prints them."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from pycrfpp.text.digits cimport put_byte, put_digits, put_integer

import numpy as np

cdef enum:
    PROBABILITY_BYTES = 8  # 0.123456
    HEADING_BYTES = 32  # room for a rank, a probability and the empty line after a sequence


cdef struct Skipped:  # the skipped lines that are still to be printed; see table.py
    const uint8_t* text
    const int64_t* offsets
    const int64_t* places
    int64_t count


cdef inline uint8_t* put_skipped(uint8_t* out, Skipped* lines, int64_t place) noexcept nogil:
    """Print the skipped lines up to a place."""
    while lines.count and lines.places[0] <= place:
        memcpy(out, lines.text + lines.offsets[0], lines.offsets[1] - lines.offsets[0])
        out += lines.offsets[1] - lines.offsets[0]
        lines.offsets += 1
        lines.places += 1
        lines.count -= 1
    return out


cdef inline uint8_t* put_span(uint8_t* out, const uint8_t[::1] text, int64_t start,
                              int64_t stop) noexcept nogil:
    """Copy a span. A short one is a single move, so `out` needs 16 spare bytes."""
    if stop - start <= 16 and start + 16 <= text.shape[0]:
        memcpy(out, &text[start], 16)
    elif stop > start:
        memcpy(out, &text[start], stop - start)
    return out + stop - start


cdef inline uint8_t* put_probability(uint8_t* out, double probability) noexcept nogil:
    cdef unsigned int millionths = 0
    if probability > 0:
        millionths = <unsigned int>(min(probability, 1.0) * 1e6 + 0.5)
    out = put_byte(put_byte(out, c"0" + millionths // 1_000_000), c".")
    return put_digits(out, millionths % 1_000_000, 6)


def format_tagged(table, names, const int32_t[:, ::1] labels, const double[:, ::1] probabilities,
                  const float[:, ::1] marginals, bint ranked, bint every_label):
    """Return the text for labels [ranks, T], as an array of bytes.

    `probabilities` [S, ranks] adds headings, and is negative for a rank that does not exist.
    `marginals` [T, L] adds the chosen label's, and with `every_label` all the others too.
    The table's skipped lines are printed once, with the first rank.
    """
    cdef const uint8_t[::1] echo_text = table.skipped.lines.text if table.skipped else b""
    cdef const int64_t[::1] echo_offsets, places
    cdef Skipped skipped = Skipped(NULL, NULL, NULL, 0)
    if table.skipped:
        echo_offsets, places = table.skipped.lines.offsets, table.skipped.places
        skipped = Skipped(&echo_text[0], &echo_offsets[0], &places[0], places.shape[0])
    cdef const uint8_t[::1] text = table.text
    cdef const uint8_t[::1] name_text = names.text.tobytes() + bytes(16)
    cdef const int64_t[::1] name_offsets = names.offsets, sequences = table.sequences
    cdef const int32_t[:, ::1] cells = table.cells
    cdef const int32_t[::1] rows = table.rows
    cdef int64_t s, rank, t, cell, label, count = name_offsets.shape[0] - 1
    cdef bint headed = probabilities is not None, with_marginals = marginals is not None
    cdef int64_t label_bytes = 0
    for label in range(count):
        label_bytes = max(label_bytes, name_offsets[label + 1] - name_offsets[label])
    label_bytes += PROBABILITY_BYTES + 2
    cdef int64_t size = 16 + echo_text.shape[0] + labels.shape[0] * (
        text.shape[0] + cells.shape[0] + sequences.shape[0] * HEADING_BYTES
        + labels.shape[1] * label_bytes * (1 + count * every_label)
    )
    result = np.empty(size, np.uint8)
    cdef uint8_t[::1] view = result
    cdef uint8_t* out = &view[0]
    with nogil:
        for s in range(sequences.shape[0] - 1):
            out = put_skipped(out, &skipped, 2 * sequences[s])
            for rank in range(labels.shape[0]):
                if headed:
                    if probabilities[s, rank] < 0:
                        break
                    out = put_byte(put_byte(out, c"#"), c" ")
                    if ranked:
                        out = put_byte(put_integer(out, rank), c" ")
                    out = put_byte(put_probability(out, probabilities[s, rank]), c"\n")
                for t in range(sequences[s], sequences[s + 1]):
                    out = put_skipped(out, &skipped, 2 * t)
                    for cell in range(rows[t], rows[t + 1]):
                        out = put_byte(put_span(out, text, cells[cell, 0], cells[cell, 1]), c"\t")
                    label = labels[rank, t]
                    out = put_span(out, name_text, name_offsets[label], name_offsets[label + 1])
                    if with_marginals:
                        out = put_probability(put_byte(out, c"/"), marginals[t, label])
                    for label in range(count * every_label):
                        out = put_span(put_byte(out, c"\t"), name_text, name_offsets[label],
                                       name_offsets[label + 1])
                        out = put_probability(put_byte(out, c"/"), marginals[t, label])
                    out = put_byte(out, c"\n")
                out = put_skipped(out, &skipped, 2 * sequences[s + 1] - 1)
                out = put_byte(out, c"\n")
        out = put_skipped(out, &skipped, 2 * rows.shape[0])
    return result[:out - &view[0]]
