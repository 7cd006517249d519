"""Write tagged tables as crf_test prints them."""

cimport cython
from libc.math cimport INFINITY, exp
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from pycrfpp.support.memory cimport address, floats_of, int32s_of, int64s_of
from pycrfpp.text._tokens cimport TableView, view_of
from pycrfpp.text.digits cimport put_byte, put_digits, put_integer

import numpy as np

cdef enum:
    PROBABILITY_BYTES = 8  # 0.123456
    HEADING_BYTES = 32  # room for a rank, a probability and the empty line after a sequence


cdef inline uint8_t* put_skipped(uint8_t* out, Skipped* lines, int64_t place) noexcept nogil:
    """Print the skipped lines up to a place."""
    while lines.count and lines.places[0] <= place:
        memcpy(out, lines.text + lines.offsets[0], lines.offsets[1] - lines.offsets[0])
        out += lines.offsets[1] - lines.offsets[0]
        lines.offsets += 1
        lines.places += 1
        lines.count -= 1
    return out


cdef inline uint8_t* put_span(uint8_t* out, const uint8_t* text, int64_t size, int64_t start,
                              int64_t stop) noexcept nogil:
    """Copy a span. A short one is a single move, so `out` needs 16 spare bytes."""
    if stop - start <= 16 and start + 16 <= size:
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


@cython.final
cdef class Printer:
    """Prints tables with these names of labels."""

    def __cinit__(self, names):
        cdef bytes text = names.text.tobytes() + bytes(16)
        self.owners, self.count = (names, text), len(names)
        self.name_text, self.name_bytes = text, len(text)
        self.name_offsets = int64s_of(names.offsets)
        self.label_bytes = max(map(len, names)) + PROBABILITY_BYTES + 2

    def text(self, table, labels, scores, log_z, marginals, bint ranked, bint every_label):
        """Return the text as an array of bytes. The arguments are those of `Results`, or None.

        The table's skipped lines are printed once, with the first rank.
        """
        cdef Skipped skipped = Skipped(NULL, NULL, NULL, 0)
        cdef int64_t echo_bytes = 0, text_bytes = len(table.text)
        if table.skipped:
            lines, places = table.skipped.lines, table.skipped.places
            skipped = Skipped(<uint8_t*>address(lines.text, 1), int64s_of(lines.offsets),
                              int64s_of(places), len(places))
            echo_bytes = len(lines.text)
        cdef TableView view = view_of(table)
        cdef Results results = Results(
            len(labels), int32s_of(labels), <double*>address(scores, 8), <double*>address(log_z, 8),
            floats_of(marginals), ranked, every_label)
        result = np.empty(echo_bytes + self.most_bytes(&view, text_bytes, &results), np.uint8)
        cdef uint8_t* start = <uint8_t*>address(result, 1)
        cdef uint8_t* end
        with nogil:
            end = self.put(start, &view, text_bytes, &results, &skipped)
        return result[:end - start]

    cdef int64_t most_bytes(self, const TableView* table, int64_t text_bytes,
                            const Results* results) noexcept:
        cdef int64_t tokens = table.sequences[table.count]
        return 16 + results.ranks * (
            text_bytes + table.rows[tokens] + table.count * HEADING_BYTES
            + tokens * self.label_bytes * (1 + self.count * results.every_label))

    cdef uint8_t* put(self, uint8_t* out, const TableView* view, int64_t text_bytes,
                      const Results* given, const Skipped* lines) noexcept nogil:
        """Write the text, and return its end."""
        cdef Skipped skipped = lines[0] if lines else Skipped(NULL, NULL, NULL, 0)
        cdef TableView table = view[0]  # copies, which the compiler knows that no store changes
        cdef Results results = given[0]
        cdef int64_t s, rank, t, cell, label, tokens = table.sequences[table.count]
        cdef double score
        for s in range(table.count):
            out = put_skipped(out, &skipped, 2 * table.sequences[s])
            for rank in range(results.ranks):
                if results.log_z:
                    score = results.scores[s * results.ranks + rank]
                    if score == -INFINITY:
                        break
                    out = put_byte(put_byte(out, c"#"), c" ")
                    if results.ranked:
                        out = put_byte(put_integer(out, rank), c" ")
                    out = put_byte(put_probability(out, exp(score - results.log_z[s])), c"\n")
                for t in range(table.sequences[s], table.sequences[s + 1]):
                    out = put_skipped(out, &skipped, 2 * t)
                    for cell in range(table.rows[t], table.rows[t + 1]):
                        out = put_byte(put_span(out, table.text, text_bytes, table.cells[2 * cell],
                                                table.cells[2 * cell + 1]), c"\t")
                    out = put_label(self, out, results.labels[rank * tokens + t],
                                    results.marginals, t)
                    for label in range(self.count if results.every_label else 0):
                        out = put_label(self, put_byte(out, c"\t"), label, results.marginals, t)
                    out = put_byte(out, c"\n")
                out = put_skipped(out, &skipped, 2 * table.sequences[s + 1] - 1)
                out = put_byte(out, c"\n")
        return put_skipped(out, &skipped, 2 * tokens + 2)


cdef inline uint8_t* put_label(Printer printer, uint8_t* out, int64_t label, const float* marginals,
                               int64_t token) noexcept nogil:
    out = put_span(out, printer.name_text, printer.name_bytes, printer.name_offsets[label],
                   printer.name_offsets[label + 1])
    if marginals:
        out = put_probability(put_byte(out, c"/"), marginals[token * printer.count + label])
    return out
