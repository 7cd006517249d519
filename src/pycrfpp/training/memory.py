"""Refuse a job that cannot fit in memory, before anything large is allocated."""

import math
import os
import sys
from collections import Counter

import numpy as np

from pycrfpp.datasets.vocabulary import Vocabulary
from pycrfpp.errors import LimitError
from pycrfpp.support import cgroups
from pycrfpp.training.options import Options


def memory_limit() -> float:
    """Return the bytes that this process may use: the machine's, a container's or a ulimit's."""
    if sys.platform == "win32":
        import ctypes

        # A MEMORYSTATUSEX starts with its own size, and its second word is the physical memory.
        status = (ctypes.c_uint64 * 8)(64)
        return status[1] if ctypes.windll.kernel32.GlobalMemoryStatusEx(status) else math.inf
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [limit for limit in resource.getrlimit(resource.RLIMIT_AS)[:1] if limit > 0]
    return min(*limits, cgroups.memory_limit())


def require_memory(needed: float, vocabulary: Vocabulary, options: Options) -> None:
    if needed <= (limit := memory_limit()):
        return
    remedies = [f"a cut-off above {options.cutoff} (-f, cutoff=)"]
    remedies += [] if options.sparse else ["sparse weights (--sparse, sparse=True)"]
    remedies += [f"removing the template line {line}" for line in _costliest_line(vocabulary)]
    raise LimitError(
        f"training needs about {needed / 1e9:,.1f} GB of memory, and {limit / 1e9:,.1f} GB is "
        f"available. There are {len(vocabulary.labels):,} labels, {len(vocabulary.states.names):,} "
        f"node features and {len(vocabulary.edges.names):,} edge features. "
        f"What would help: {'; '.join(remedies)}"
    )


def _costliest_line(vocabulary: Vocabulary) -> list[str]:
    """Name the template line with the most weights, as estimated from a sample of features."""
    if not vocabulary.template:
        return []
    lines = sorted(vocabulary.template.lines, key=lambda line: -len(line.literals[0]))
    rows: Counter[str] = Counter()
    for kind, each in ((vocabulary.states, 1), (vocabulary.edges, len(vocabulary.labels))):
        sample = np.random.default_rng(0).integers(max(len(kind.names), 1), size=2000)
        for name in kind.names.take(sample) if len(kind.names) else ():
            line = next(line for line in lines if name.startswith(line.literals[0]))
            rows[str(line)] += each * len(kind.names)
    line_name, share = rows.most_common(1)[0]
    return [f"{line_name}, which has about {share / rows.total():.0%} of the weights"]
