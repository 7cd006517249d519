"""What a template's macros know besides the tokens: lexicons, Brown clusters and counts of words.

A template carries its resources, and a model stores them. Their text is in the model's encoding.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pycrfpp.context import _lexicons
from pycrfpp.features._alphabet import Alphabet
from pycrfpp.features.index import Index, distinct
from pycrfpp.support.arrays import Bytes, Ints, Longs
from pycrfpp.text.strings import Strings

MOST_COUNTED = 9  # %seen tells no counts above 8 apart, and training leaves one occurrence out


@dataclass(frozen=True, eq=False)
class Lexicons:
    """Lists of names, merged into one."""

    titles: Strings  # what the user called each list
    names: Strings  # in lower case, joined as _lexicons.pyx says, and sorted
    owners: NDArray[Any]  # [names] the list that each is from

    def __post_init__(self) -> None:
        _require_numbers(self.owners, len(self.names), len(self.titles))

    def matches(self, words: Strings, sequences: Longs, alphabet: Alphabet) -> Ints:
        """Return [matches, 3] among tokens in lower case: a start, a stop and a list's number."""
        found = _lexicons.find(self.names, *_lexicons.join(words, alphabet), sequences)
        found[:, 2] = self.owners[found[:, 2]]
        return found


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

    def paths_of(self, words: Strings, lower: Strings) -> NDArray[Any]:
        """Return the number of each word's path, or else of that of its lower case."""
        found = self.index.find_names(words)
        found = np.where(found < 0, self.index.find_names(lower), found)
        return np.where(found < 0, 0, self.numbers[found])


@dataclass(frozen=True, eq=False)
class Counts(_ByWord):
    """How often training saw each word that it saw in lower case."""

    counts: Bytes  # [words] up to MOST_COUNTED

    def __post_init__(self) -> None:
        _require_numbers(self.counts, len(self.words), MOST_COUNTED + 1)

    @classmethod
    def of(cls, words: Strings, counts: NDArray[Any]) -> Self:
        """Add up the counts of words that may be repeated."""
        words, numbers = distinct(words)
        totals = np.bincount(numbers, counts, len(words))
        return cls(words, np.minimum(totals, MOST_COUNTED).astype(np.uint8))

    @cached_property
    def _padded(self) -> Bytes:
        return np.append(self.counts, np.uint8(0))  # for the -1 of an unknown word

    def find(self, keys: NDArray[Any]) -> Bytes:
        return self._padded[self.index.find(keys)]


_CLASSES = {"lexicons": Lexicons, "clusters": Clusters, "counts": Counts}


@dataclass(frozen=True, eq=False)
class Resources:
    """This is a part of a model, in the sense of formats/native.py."""

    lexicons: Lexicons | None = None
    clusters: Clusters | None = None
    counts: Counts | None = None
    # False if the training data marked no documents. The weights of %elsewhere then suit only
    # what one sequence holds, so it looks no further.
    documents: bool = True

    def contents(self) -> Mapping[str, Any]:
        parts = {name: part for name in _CLASSES if (part := getattr(self, name))}
        return {"documents": self.documents} | {
            f"{name}.{field.name}": getattr(part, field.name)
            for name, part in parts.items()
            for field in fields(part)
        }

    @classmethod
    def from_contents(cls, contents: dict[str, Any]) -> Self:
        parts: dict[str, Any] = {}
        for name, kind in _CLASSES.items():
            if any(key.startswith(f"{name}.") for key in contents):
                values = [contents[f"{name}.{field.name}"] for field in fields(kind)]
                if not all(isinstance(value, Strings) for value in values[:-1]):
                    raise ValueError(f"the {name} have no text")
                parts[name] = kind(*values)
        resources = cls(**parts, documents=bool(contents["documents"]))
        for part in filter(None, (resources.clusters, resources.counts)):
            assert part.index is not None  # building it checks the words
        return resources

    def __reduce__(self) -> tuple[Any, ...]:
        contents = self.contents().items()
        plain = {k: (v.text, v.offsets) if isinstance(v, Strings) else v for k, v in contents}
        return _unpickled, (plain,)

    def shares_lists(self, other: "Resources") -> bool:
        """Whether both have the same lexicons and clusters."""

        def lists(resources: Resources) -> list[list[Any]]:
            contents = replace(resources, counts=None).contents()
            return [list(value) for key, value in contents.items() if key != "documents"]

        return lists(self) == lists(other)

    def merged(self, others: Sequence["Resources"]) -> Self:
        """Return the resources of the average of some models that share their lists."""
        every: list[Resources] = [self, *others]
        merged = replace(self, documents=any(each.documents for each in every))
        if not (counts := [each.counts for each in every if each.counts]):
            return merged
        # The highest count, not the sum, since the models may have seen the same data.
        words, numbers = distinct(Strings.joined([each.words for each in counts]))
        highest = np.zeros(len(words), np.uint8)
        np.maximum.at(highest, numbers, np.concatenate([each.counts for each in counts]))
        return replace(merged, counts=Counts(words, highest))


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
