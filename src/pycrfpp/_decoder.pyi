from typing_extensions import disjoint_base

from pycrfpp._lattice import Lattice

@disjoint_base
class Decoder:
    @property
    def lattice(self) -> Lattice: ...
