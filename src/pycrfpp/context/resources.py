"""What a template's macros know besides the tokens: lists, and facts about the training words.

A template carries its resources, and a model stores them. Their text is in the model's encoding.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pycrfpp.features._keys import hash_strings
from pycrfpp.features.index import Index, distinct
from pycrfpp.support.arrays import Bytes, offsets_of
from pycrfpp.text.strings import Strings

MOST_COUNTED = 9  # %seen tells no counts above 8 apart, and training leaves one occurrence out
# What %seen gives for each count: the power of two that is not above it.
_SEEN = [b"%d" % (1 << count.bit_length() >> 1) for count in range(MOST_COUNTED + 1)]


class Listing(NamedTuple):
    """What a macro gives for each of some words."""

    words: Index
    numbers: NDArray[Any]  # [words] each one's value
    values: Sequence[bytes]  # the first is for all other words


@dataclass(frozen=True, eq=False)
class Lexicons:
    """Lists of names, merged into one."""

    titles: Strings  # what the user called each list
    names: Strings  # in lower case, joined as _lexicons.pyx says, and sorted
    owners: NDArray[Any]  # [names] the list that each is from

    def __post_init__(self) -> None:
        _require_numbers(self.owners, len(self.names), len(self.titles))
        object.__setattr__(self, "owners", self.owners.astype(np.uint16, copy=False))


@dataclass(frozen=True, eq=False)
class _ByWord:
    words: Strings

    @cached_property
    def index(self) -> Index:
        index = Index.of(self.words)
        if index.size != len(self.words):
            raise ValueError("a word is listed twice")
        return index


@dataclass(frozen=True, eq=False)
class Clusters(_ByWord):
    paths: Strings  # the distinct bit strings. The first is empty, and is for unknown words.
    numbers: NDArray[Any]  # [words] each word's path

    def __post_init__(self) -> None:
        _require_numbers(self.numbers, len(self.words), len(self.paths))
        if not len(self.words):
            raise ValueError("there are no clusters")


@dataclass(frozen=True, eq=False)
class Known(_ByWord):
    """What each training word, in lower case, was labelled. learning.py spells the values."""

    values: Strings  # the distinct ones. The first is empty, and is for unknown words.
    numbers: NDArray[Any]  # [words] each word's value

    def __post_init__(self) -> None:
        _require_numbers(self.numbers, len(self.words), len(self.values))
        if not len(self.values):
            raise ValueError("the known words have no values")

    @classmethod
    def merged(cls, tables: Sequence["Known"]) -> Self:
        """Each word keeps its value in the first table that has it."""
        values, renumbered = distinct(Strings.joined([each.values for each in tables]))
        firsts = offsets_of([len(each.values) for each in tables])
        numbers = np.concatenate([firsts[n] + each.numbers for n, each in enumerate(tables)])
        words = Strings.joined([each.words for each in tables])
        kept = Index().add(hash_strings(words))[1]
        return cls(words.take(kept), values, renumbered[numbers[kept]].astype(np.uint32))


@dataclass(frozen=True, eq=False)
class Counts(_ByWord):
    """How often training saw each word that it saw in lower case."""

    counts: Bytes  # [words] up to MOST_COUNTED

    def __post_init__(self) -> None:
        _require_numbers(self.counts, len(self.words), MOST_COUNTED + 1)

    @classmethod
    def merged(cls, tables: Sequence["Counts"]) -> Self:
        """Take the highest count, not the sum, since the models may have seen the same data."""
        words, numbers = distinct(Strings.joined([each.words for each in tables]))
        highest = np.zeros(len(words), np.uint8)
        np.maximum.at(highest, numbers, np.concatenate([each.counts for each in tables]))
        return cls(words, highest)


_CLASSES = {"lexicons": Lexicons, "clusters": Clusters, "counts": Counts, "known": Known}


@dataclass(frozen=True, eq=False)
class Resources:
    """This is an extension of a model, in the sense of formats/native.py."""

    lexicons: Lexicons | None = None
    clusters: Clusters | None = None
    counts: Counts | None = None
    known: Known | None = None
    # False if the training data marked no documents. The weights of %elsewhere then suit only
    # what one sequence holds, so it looks no further.
    documents: bool = True

    def listing(self, macro: str) -> Listing:
        """Return what %cluster, %known or %seen gives."""
        if macro == "cluster" and self.clusters:
            return Listing(self.clusters.index, self.clusters.numbers, list(self.clusters.paths))
        if macro == "known" and self.known:
            return Listing(self.known.index, self.known.numbers, list(self.known.values))
        if macro == "seen" and self.counts:
            return Listing(self.counts.index, self.counts.counts, _SEEN)
        return Listing(Index(), np.empty(0, np.uint8), _SEEN if macro == "seen" else [b""])

    def contents(self) -> Mapping[str, Any]:
        return {"documents": self.documents} | {
            f"{name}.{field.name}": getattr(table, field.name)
            for name in _CLASSES
            if (table := getattr(self, name))
            for field in fields(table)
        }

    @classmethod
    def from_contents(cls, contents: dict[str, Any]) -> Self:
        tables: dict[str, Any] = {}
        for name, kind in _CLASSES.items():
            if any(key.startswith(f"{name}.") for key in contents):
                values = [contents[f"{name}.{field.name}"] for field in fields(kind)]
                if not all(isinstance(value, Strings) for value in values[:-1]):
                    raise ValueError(f"the {name} have no text")
                tables[name] = kind(*values)
        resources = cls(**tables, documents=bool(contents["documents"]))
        for table in filter(None, (resources.clusters, resources.counts, resources.known)):
            assert table.index is not None  # building it checks the words
        return resources

    def __reduce__(self) -> tuple[Any, ...]:
        contents = self.contents().items()
        plain = {k: (v.text, v.offsets) if isinstance(v, Strings) else v for k, v in contents}
        return _unpickled, (plain,)

    def shares_lists(self, other: "Resources") -> bool:
        """Whether both have the same lexicons and clusters."""

        def lists(resources: Resources) -> list[list[Any]]:
            contents = replace(resources, counts=None, known=None).contents()
            return [list(value) for key, value in contents.items() if key != "documents"]

        return lists(self) == lists(other)

    def merged(self, others: Sequence["Resources"]) -> Self:
        """Return the resources of the average of some models that share their lists."""
        every: list[Resources] = [self, *others]
        counts = [each.counts for each in every if each.counts]
        known = [each.known for each in every if each.known]
        return replace(
            self,
            counts=Counts.merged(counts) if counts else None,
            known=Known.merged(known) if known else None,
            documents=any(each.documents for each in every),
        )


def _unpickled(plain: dict[str, Any]) -> Resources:
    """Users' pickles name this function."""
    return Resources.from_contents(
        {key: Strings(*v) if isinstance(v, tuple) else v for key, v in plain.items()}
    )


def _require_numbers(numbers: Any, count: int, limit: int) -> None:
    if not (
        isinstance(numbers, np.ndarray)
        and numbers.dtype.kind == "u"
        and numbers.shape == (count,)
        and numbers.max(initial=0) < limit
    ):
        raise ValueError("the numbers of a list of words do not fit it")
