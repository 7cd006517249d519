from pycrfpp.support.arrays import Bytes, Ints, Longs
from pycrfpp.text.files import FileChunk

def split(
    chunk: FileChunk, columns: Ints, fields: int, numbered: bool
) -> tuple[Ints, Longs, Ints, Longs]: ...
def find_values(text: Bytes, fields: Ints, prefix: bytes) -> Ints: ...
