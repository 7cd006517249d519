"""Cut a corpus into the blocks that the stochastic solver visits.

Short sequences are joined, so that a block's table of label pairs costs no more than its tokens'
rows. Long ones are cut, so that even one sequence gives many steps in a pass.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pycrfpp.support.arrays import Ints, Longs, arange, offsets_of, spans

SHORTEST = 24  # tokens: the least size that a block aims for, however few the labels


@dataclass(frozen=True, eq=False)
class Blocks:
    starts: Longs  # [blocks + 1] each block's first token
    sequences: Longs  # [blocks] the sequence of that token
    cuts: Longs  # [blocks + 1] the number of the cut at that token, or -1 at a sequence's start

    @classmethod
    def of(cls, offsets: Longs, tokens: int, labels: Ints | None = None) -> Self:
        """Return blocks of about this many tokens.

        Pass the `labels` if some are partial. Then a cut comes only after a known label, across
        which the labellings that agree with the data need no messages.
        """
        size, lengths = max(SHORTEST, tokens), np.diff(offsets)
        counts = np.where(lengths > 4 * size, lengths // (2 * size), 1)
        sequences = np.repeat(arange(len(lengths)), counts)
        pieces = spans(np.zeros_like(counts), counts)
        starts = offsets[sequences] + pieces * lengths[sequences] // counts[sequences]
        kept = np.append(True, np.diff(starts // size) > 0)
        if labels is not None:
            kept &= (pieces == 0) | (labels[starts - 1] >= 0)
        is_cut = np.append(pieces[kept] > 0, False)
        cuts = np.where(is_cut, offsets_of(is_cut)[:-1], -1)
        return cls(np.append(starts[kept], offsets[-1]), sequences[kept], cuts)

    def __len__(self) -> int:
        return len(self.sequences)

    @property
    def cut_share(self) -> float:
        return float(self.cuts.max() + 1) / len(self)
