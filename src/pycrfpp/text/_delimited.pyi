from pycrfpp.support.arrays import Bytes, Ints, Longs
from pycrfpp.text.files import FileChunk
from pycrfpp.text.table import Table

def split(
    chunk: FileChunk, delimiter: int, columns: int, comments: bool
) -> tuple[Bytes, Ints, Ints, Longs, Ints]: ...
def is_quoted(table: Table) -> bool: ...
