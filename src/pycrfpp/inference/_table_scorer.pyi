# Its methods are for Cython, and _table_scorer.pxd declares them.

from typing import final

@final
class TableScorer: ...
