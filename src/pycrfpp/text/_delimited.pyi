from pycrfpp.support.arrays import Bytes, Ints, Longs
from pycrfpp.text.blocks import Block

def split(block: Block, delimiter: int, columns: int) -> tuple[Bytes, Ints, Ints, Longs, Ints]: ...
