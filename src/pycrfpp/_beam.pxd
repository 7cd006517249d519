# Products with a shared path that leave out the labels whose alpha is at most `limit`. They are for
# float32. All three products leave out the same labels, so the marginals are those of a smaller
# lattice, and agree with each other. If they did not, the weights would drift in directions that
# only the penalty resists. See "beam" in docs/mathematics.md.

from libc.stdint cimport int32_t, int64_t

from pycrfpp.kernels cimport RowKernels
from pycrfpp.kernels.tables cimport TableKernels

cdef enum:
    BEAM_COST = 3  # a row that is added alone takes as long as this many do in a matrix product

cdef struct Beam:
    float limit  # 0 if there is no beam
    const RowKernels* rows
    const TableKernels* tables
    int64_t labels, width
    int32_t* chosen  # [2 W] the labels in the beam at one position
    float* factors  # [2 W]
    int64_t* crowded  # [N] the positions at which too many are


cdef inline int64_t choose(const Beam* beam, const float* alpha) noexcept nogil:
    return beam.tables.list_above(beam.chosen, beam.factors, alpha, beam.limit, beam.labels)


cdef inline void step_in_beam(const Beam* beam, float* out, float* rows, const float* alpha,
                              const float* table, const int64_t* at, int64_t count) noexcept nogil:
    """out[t] = rows[t] @ table, for t in at[:count], once the labels left out are 0 in rows."""
    cdef int64_t t, k, kept, crowded = 0, width = beam.width
    for t in at[:count]:
        kept = choose(beam, alpha + t * width)
        for k in range(kept):
            beam.factors[k] = rows[t * width + beam.chosen[k]]
        beam.rows.fill(rows + t * width, 0, width)
        for k in range(kept):
            rows[t * width + beam.chosen[k]] = beam.factors[k]
        if kept * BEAM_COST > beam.labels:
            beam.crowded[crowded] = t
            crowded += 1
        else:
            beam.tables.sum_chosen(out + t * width, table, beam.chosen, beam.factors, kept,
                                   beam.labels, width)
    beam.rows.product(out, rows, table, beam.crowded, crowded, beam.labels, width, width, 1, False)


cdef inline bint add_pairs_in_beam(const Beam* beam, float* out, const float* alpha,
                                   const float* right, int64_t count) noexcept nogil:
    """out[i] += the sum over t < count of alpha[t, i] * right[t], if the beam is narrow enough.

    Return whether it was. A row that is added here is also stored, which doubles its cost.
    """
    cdef int64_t t, k, kept = 0, width = beam.width
    for t in range(count):
        kept += choose(beam, alpha + t * width)
    if 2 * kept * BEAM_COST > count * beam.labels:
        return False
    for t in range(count):
        kept = choose(beam, alpha + t * width)
        for k in range(kept):
            beam.rows.add_rows(out + beam.chosen[k] * width, 0, right + t * width, 0,
                               beam.factors[k], 1, beam.labels)
    return True
