from pycrfpp.support.arrays import Bytes
from pycrfpp.text.strings import Strings

FIRST_RECORD: int

def size_of(strings: Strings) -> int: ...
def build(strings: Strings) -> Bytes: ...
