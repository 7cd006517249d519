# The agenda of the lattice's A* search: a binary heap, with the best score on top.

from libc.stdint cimport int32_t, int64_t


# A labelling in the A* search: that of rank `parent` after `position`, then `label`, and then the
# best way back to the start.
cdef struct Hypothesis:
    double score
    int64_t position
    int32_t parent
    int32_t label


cdef inline void push(Hypothesis* heap, int64_t* size, Hypothesis new) noexcept nogil:
    cdef int64_t hole = size[0]
    size[0] += 1
    while hole and heap[(hole - 1) // 2].score < new.score:
        heap[hole] = heap[(hole - 1) // 2]
        hole = (hole - 1) // 2
    heap[hole] = new


cdef inline Hypothesis pop(Hypothesis* heap, int64_t* size) noexcept nogil:
    cdef Hypothesis top = heap[0]
    cdef int64_t hole = 0, child = 1, last = size[0] - 1
    size[0] = last
    while child < last:
        child += child + 1 < last and heap[child + 1].score > heap[child].score
        if heap[child].score <= heap[last].score:
            break
        heap[hole] = heap[child]
        hole, child = child, 2 * child + 1
    heap[hole] = heap[last]
    return top
