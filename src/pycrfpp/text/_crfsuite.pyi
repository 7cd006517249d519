from pycrfpp.support.arrays import Bytes, Floats, Ints, Longs
from pycrfpp.text.files import FileChunk

def split(
    chunk: FileChunk, labelled: bool, tagged: bool
) -> tuple[Bytes, Ints, Ints, Longs, Ints, Floats]: ...
