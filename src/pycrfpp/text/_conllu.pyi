from pycrfpp.support.arrays import Ints, Longs
from pycrfpp.text.blocks import Block

def split(block: Block, label: int) -> tuple[Ints, Ints, Longs, Ints]: ...
