"""The kernels in float32. setup.py compiles this as _baseline, _avx2 and _avx512."""

ctypedef float real

include "rows.pxi"
include "table_loops.pxi"
include "weights.pxi"
include "moves.pxi"
