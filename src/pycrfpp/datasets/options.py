"""The options that decide which weights a dataset has, and where its corpus is kept."""

from dataclasses import dataclass

from pycrfpp.support.labels import Markers
from pycrfpp.support.settings import option


@dataclass(frozen=True)
class DataOptions(Markers):
    cutoff: int = option(1, "keep the features that fire at least N times", least=0, flag="-f")
    sparse: bool = option(
        False, "give weights only to the (feature, label) pairs that occur, as CRFsuite does"
    )
    sparse_edges: bool | None = option(
        None, "the same for label pairs, where that should differ from --sparse"
    )
    pair_cutoff: float | None = option(
        None,
        "drop the pairs whose feature values sum to less, as CRFsuite's min_freq does",
        metavar="SUM",
    )
    scratch: str | None = option(
        None,
        "keep the encoded corpus in temporary files in this folder, not in memory",
        metavar="FOLDER",
    )

    @property
    def groups_features(self) -> bool:
        """Whether features that always fire together train as one. See vocabulary.py."""
        return True

    @property
    def sparse_in_edges(self) -> bool:
        return self.sparse if self.sparse_edges is None else self.sparse_edges

    @property
    def all_pairs(self) -> bool:
        return not (self.sparse or self.sparse_in_edges or self.pair_cutoff is not None)
