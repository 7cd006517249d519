from typing import final

from pycrfpp.features.corpus import Corpus
from pycrfpp.inference._corpus_decoder import CorpusDecoder
from pycrfpp.support.arrays import Bytes, Doubles, Ints, Longs

@final
class SpanFinder:
    def __new__(cls, decoder: CorpusDecoder, types: Ints, continues: Bytes) -> SpanFinder: ...
    def find(self, corpus: Corpus) -> tuple[Longs, Doubles, Doubles]: ...
