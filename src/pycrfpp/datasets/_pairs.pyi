from pycrfpp.features.corpus import Firings
from pycrfpp.support.arrays import Doubles, Floats, Ints, Longs

def sum_pairs(
    firings: Firings, tokens: Longs, columns: Ints, weights: Floats | None, rows: int, labels: int
) -> tuple[Longs, Doubles]: ...
def drop_zeros(offsets: Longs, rows: Ints, values: Floats) -> tuple[int, bool]: ...
