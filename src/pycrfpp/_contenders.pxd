# For Viterbi with a shared path: find the labels at one position that could lie on the best way to
# some label at the next. Let k be the label that leads. Label i loses to it, whichever label
# follows, if
#
#     best[i] + margins[k, i] < best[k]
#     where margins[k, i] = max over j of (path[i, j] - path[k, j])
#
# Row k costs as much as a step that drops nothing, so it is computed only when k has led a few
# times. Until then its bound serves: the highest score from i, less the lowest from k.

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t

from pycrfpp.kernels cimport RowKernels, set_number


cdef struct Contenders:
    const RowKernels* kernels
    int64_t labels, width
    const void* path  # [L, W]
    void* margins  # [L + 3, W]; then come the highest score from each label, and two spare rows
    double* lowest  # [L] the lowest score from each label
    int64_t* leads  # [L] how often each label has led since the path was set
    int32_t* found  # [L] the result
    bint ready  # false whenever the path has changed


cdef inline double slack() noexcept nogil:
    """A label is dropped only if it loses by this fraction, which is several float32 roundings."""
    return 1e-6


cdef inline void* row_of(const Contenders* state, const void* table, int64_t i) noexcept nogil:
    return <char*>table + i * state.width * state.kernels.item_size


cdef inline int64_t find_contenders(Contenders* state, const double* best) noexcept nogil:
    """List in `found` the contenders in a row of Viterbi's table, and return how many."""
    cdef int64_t labels = state.labels, often = 2 + labels // 16
    cdef int64_t k = state.kernels.leader(best, labels), row = k
    cdef double floor = best[k]
    if not state.ready:
        find_ranges(state)
    state.leads[k] += 1
    if state.leads[k] < often:
        row, floor = labels, floor + state.lowest[k]
    elif state.leads[k] == often:
        find_margins(state, k)
    return state.kernels.labels_above(state.found, best, row_of(state, state.margins, row),
                                      floor - slack() * (1 + fabs(floor)), labels)


cdef inline void find_ranges(Contenders* state) noexcept nogil:
    """Find the highest and the lowest score from each label."""
    cdef int64_t i, j, labels = state.labels, width = state.width
    cdef const RowKernels* kernels = state.kernels
    cdef void* negated = row_of(state, state.margins, labels + 1)
    for i in range(labels):
        set_number(kernels, state.margins, labels * width + i,
                   kernels.largest(row_of(state, state.path, i), width))
        kernels.scale(negated, row_of(state, state.path, i), -1, width)
        for j in range(labels, width):
            set_number(kernels, negated, j, -INFINITY)
        state.lowest[i], state.leads[i] = -kernels.largest(negated, width), 0
    state.ready = True


cdef inline void find_margins(Contenders* state, int64_t k) noexcept nogil:
    """Where both labels forbid a step the difference is NaN, which `largest` passes over."""
    cdef int64_t i, width = state.width
    cdef const RowKernels* kernels = state.kernels
    cdef void* negated = row_of(state, state.margins, state.labels + 1)
    cdef void* differences = row_of(state, state.margins, state.labels + 2)
    cdef double margin
    kernels.scale(negated, row_of(state, state.path, k), -1, width)
    for i in range(state.labels):
        kernels.add(differences, row_of(state, state.path, i), negated, 0, width)
        margin = kernels.largest(differences, width)
        margin *= 1 + slack() if margin > 0 else 1 - slack()
        set_number(kernels, state.margins, k * width + i, margin)
