"""The options that decide which weights a dataset has, and where its corpus is kept."""

from dataclasses import dataclass

from pycrfpp.errors import OptionError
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
    label_parts: str | None = option(
        None,
        "share weights among the parts of labels, which are split at SEP, or into 'characters'; "
        "implies --sparse, and changes the defaults of C, the share of L1, the tolerance and "
        "the softmax margin",
        metavar="SEP",
    )
    scratch: str | None = option(
        None,
        "keep the encoded corpus in temporary files in this folder, not in memory",
        metavar="FOLDER",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.label_parts is not None and self.label_parts == self.either:
            raise OptionError("label_parts and either must differ, or a label has two readings")

    @property
    def groups_features(self) -> bool:
        """Whether features that always fire together train as one. See vocabulary.py."""
        return True

    @property
    def sparse_in_nodes(self) -> bool:
        return self.sparse or self.label_parts is not None

    @property
    def sparse_in_edges(self) -> bool:
        return self.sparse_in_nodes if self.sparse_edges is None else self.sparse_edges

    @property
    def all_pairs(self) -> bool:
        return not (self.sparse_in_nodes or self.sparse_in_edges or self.pair_cutoff is not None)
