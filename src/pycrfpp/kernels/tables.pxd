# The kernels for tables that a plain matrix product would not serve: those that differ from one
# position to the next, and those of which little is needed. table_loops.pxi defines and documents
# them, and __init__.pxd has the conventions.

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t


# Row i of a table starts at values[i * stride], and the stride is L or W. Kernels read W numbers
# of each row, so all that lies within W of a row's start must be finite.
cdef struct Table:
    const void* values
    int64_t stride

# The probabilities of the label pairs at one position, which are left[i] * table[i, j] * right[j],
# and how to draw a sample of them. Pair (i, j) has the key first_key + i * L + j.
cdef struct PairDraw:
    const void* left  # [W]
    Table table
    const void* right  # [W]
    const void* row_sums  # [W] the probability of each i
    const void* uniform  # [L * L + W] numbers between 0 and 1
    double weight  # a factor of all the probabilities
    double floor
    int32_t first_key
    int32_t skipped_key

# A matrix that is mostly zeros. Its rows are cut into vectors, and those that are not zero are its
# *tiles*. They are listed column after column.
cdef struct Tiles:
    int64_t columns  # of tiles
    const int32_t* starts  # [columns + 1] each column's first tile
    const int32_t* rows  # [tiles]
    const void* values  # [tiles, lanes]

cdef struct TableKernels:
    void (*forward)(void* out, const void* rows, const Table* tables, const int64_t* at,
                    int64_t count, int64_t labels, int64_t width) noexcept nogil
    void (*backward)(void* out, const void* rows, const Table* tables, const int64_t* at,
                     int64_t count, int64_t labels, int64_t width) noexcept nogil
    void (*outer_product)(void* out, const void* left, Table table, const void* right,
                          int64_t labels, int64_t width) noexcept nogil
    double (*exponentiate_sum)(void* out, const void* initial, const void* matrix, int64_t labels,
                               const int32_t* rows, int64_t count) noexcept nogil
    int64_t (*draw_pairs)(int32_t* keys, void* values, const PairDraw* pairs, int32_t* rows,
                          int64_t labels, int64_t width) noexcept nogil
    int64_t (*list_above)(int32_t* out, void* values, const void* row, double limit,
                          int64_t labels) noexcept nogil
    void (*sum_chosen)(void* out, const void* table, const int32_t* chosen, const void* factors,
                       int64_t count, int64_t labels, int64_t width) noexcept nogil
    void (*add_tiled_product)(void* out, int64_t out_width, const void* left, int64_t left_width,
                              const Tiles* right, int64_t count) noexcept nogil


cdef inline const TableKernels* table_kernels(variant) except NULL:
    return <const TableKernels*>PyCapsule_GetPointer(variant.table_kernels, "TableKernels")
