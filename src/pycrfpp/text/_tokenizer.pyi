from typing import Any, final

from pycrfpp.support.arrays import Ints, Longs

@final
class Splitter:
    def __new__(cls, text: str, rules: Any) -> Splitter: ...
    def split(self) -> tuple[Longs, Longs]: ...

def utf8_offsets(text: str, offsets: Longs) -> Ints: ...
