from typing import final

from pycrfpp.features._alphabet import Alphabet
from pycrfpp.support.arrays import Bytes, Longs
from pycrfpp.text.strings import Strings

def join(words: Strings, alphabet: Alphabet) -> tuple[Bytes, Longs]: ...

@final
class Matcher:
    def __new__(cls, alphabet: Alphabet) -> Matcher: ...
