from typing import Any, Literal, final, overload

from typing_extensions import disjoint_base

from pycrfpp.inference._corpus_decoder import CorpusDecoder
from pycrfpp.support.arrays import Floats, Ints

@final
class ModelDecoder(CorpusDecoder):
    @property
    def undecoded(self) -> int: ...

@disjoint_base
class Tagger:
    takes_str: bool
    takes_text: bool
    reads_context: bool
    def __init__(
        self,
        names: tuple[str, ...],
        shared_edges: Ints,
        columns: int,
        first_state_row: int,
        encoding: str | None,
        is_constrained: bool,
    ) -> None: ...
    def take_decoder(self, factor: float, for_tables: bool) -> ModelDecoder: ...
    def give_back(self, decoder: ModelDecoder) -> None: ...
    @overload
    def tag(self, sequence: Any, marginals: Literal[False] = False) -> list[str] | None: ...
    @overload
    def tag(self, sequence: Any, marginals: Literal[True]) -> Floats | None: ...
