"""The stochastic solver's passes over whole arrays, which DualState owns."""

from libc.stdint cimport int64_t

from pycrfpp._scorer cimport firings_of, matrix_of
from pycrfpp.kernels cimport Firings, Proximal
from pycrfpp.kernels.dual cimport DualKernels, dual_kernels
from pycrfpp.support.memory cimport floats_of, prefetch

from pycrfpp.kernels import variant_for

cdef enum:
    AHEAD = 160  # firings, which covers the time that memory takes to answer


cdef Proximal proximal_of(state) except *:
    return Proximal(
        matrix_of(state.weights), floats_of(state.unshrunk.values), floats_of(state.centres),
        floats_of(state.proximal_weights), floats_of(state.steps), floats_of(state.l2),
        floats_of(state.gap_factors), state.l1)


def move_centres(state, float rate, float growth, int64_t first, int64_t last):
    """Run the kernel of this name on rows [first, last)."""
    cdef Proximal arrays = proximal_of(state)
    cdef const DualKernels* kernels = dual_kernels(variant_for(state.weights.labels))
    with nogil:
        kernels.move_centres(&arrays, rate, growth, first, last)


def weigh_pulls(state, int64_t first, int64_t last):
    """Return the part of the gap that comes from the centres of rows [first, last)."""
    cdef Proximal arrays = proximal_of(state)
    cdef const DualKernels* kernels = dual_kernels(variant_for(state.weights.labels))
    cdef double gap
    with nogil:
        gap = kernels.weigh_pulls(&arrays, first, last)
    return gap


def sum_steps(firings, const float[::1] steps, float least, float[::1] out):
    """out[t] = least + the sum of steps[row] * value^2 over the firings at token t."""
    cdef Firings at = firings_of(firings)
    cdef int64_t t, k, last = at.offsets[out.shape[0]] - 1
    cdef float total, value
    with nogil:
        for t in range(out.shape[0]):
            total = least
            for k in range(at.offsets[t], at.offsets[t + 1]):
                prefetch(&steps[at.rows[min(k + AHEAD, last)]])
                value = at.values[k] if at.values else 1
                total += steps[at.rows[k]] * value * value
            out[t] = total
