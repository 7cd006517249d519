# The methods are for Cython, and _edge_tables.pxd declares them.

from typing import Self, final

from pycrfpp._lattice import Lattice

@final
class EdgeTables:
    def __new__(cls, lattice: Lattice) -> Self: ...
