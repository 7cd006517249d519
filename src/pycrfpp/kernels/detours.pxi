# The agenda of the n-best search: a binary heap, with the best score on top.

# An A* hypothesis: the path of rank `parent` after `position`, then `label`, then the best way
# back to the start. Viterbi's table is an exact heuristic, so `score` is that of the whole path.
cdef struct Detour:
    double score
    int64_t position
    int32_t parent
    int32_t label


cdef inline void push_detour(Detour* heap, int64_t* size, Detour detour) noexcept nogil:
    cdef int64_t hole = size[0]
    size[0] += 1
    while hole and heap[(hole - 1) // 2].score < detour.score:
        heap[hole] = heap[(hole - 1) // 2]
        hole = (hole - 1) // 2
    heap[hole] = detour


cdef inline Detour pop_detour(Detour* heap, int64_t* size) noexcept nogil:
    cdef Detour top = heap[0]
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
