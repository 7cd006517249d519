# distutils: define_macros=FLOAT64
"""The lattice's kernels in float64, which is there for accuracy and so has only one variant."""

ctypedef double real

include "rows.pxi"
include "table_loops.pxi"
