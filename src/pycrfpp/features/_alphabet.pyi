from typing import Self, final

@final
class Alphabet:
    def __new__(cls, encoding: str) -> Self: ...
