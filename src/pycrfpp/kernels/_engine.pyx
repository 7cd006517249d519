"""The numeric kernels. setup.py compiles this one source for each instruction set.

The parts are included, not cimported, because a cimport would call into one fixed variant.
"""

cimport cython
from libc.math cimport INFINITY, fabsf, isfinite, log, logf
from libc.stdint cimport int32_t, int64_t, uint16_t
from libc.string cimport memcpy

import numpy as np

from pycrfpp import limits

include "../support/addresses.pxi"
include "vectors.pxi"
include "arrays.pxi"
include "detours.pxi"
include "../_lattice.pyx"
include "decoding.pxi"
include "gradient.pxi"
include "algebra.pxi"
include "margin.pxi"
include "anchors.pxi"
include "proposals.pxi"
include "dual.pxi"
