from typing import Self, final

from pycrfpp.support.arrays import Bytes, Doubles, Floats, Ints
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table

@final
class Printer:
    def __new__(cls, names: Strings) -> Self: ...
    def text(
        self,
        table: Table,
        labels: Ints,
        scores: Doubles,
        log_z: Doubles | None,
        marginals: Floats | None,
        ranked: bool,
        every_label: bool,
    ) -> Bytes: ...
