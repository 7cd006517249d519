from pycrfpp.support.arrays import Ints, Longs

LABELS: bytes

def split(data: bytes) -> tuple[Ints, Longs, Ints]: ...
