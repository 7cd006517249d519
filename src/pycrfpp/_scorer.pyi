# The scorer's methods are for Cython, and _scorer.pxd declares them.

from typing import Self, final

@final
class Scorer:
    def __new__(cls, labels: int) -> Self: ...
