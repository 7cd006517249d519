from pycrfpp.support.arrays import Bytes, Doubles, Floats, Ints
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table

def format_tagged(
    table: Table,
    names: Strings,
    labels: Ints,
    probabilities: Doubles | None,
    marginals: Floats | None,
    ranked: bool,
    every_label: bool,
) -> Bytes: ...
