"""How well one labelling agrees with another."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any, Self

import numpy as np

from pycrfpp.analysis.columns import aligned
from pycrfpp.errors import OptionError
from pycrfpp.support.arrays import Ints, Longs
from pycrfpp.support.schemes import NO_SCHEME, SCHEMES, Tagset, detect
from pycrfpp.support.settings import Settings, option
from pycrfpp.support.terminal import printable


@dataclass(frozen=True)
class Scoring(Settings):
    """How to find the spans that labels mark."""

    scheme: str | None = option(
        None,
        "read the labels in this scheme, not in the one that they seem to be in",
        choices=(*SCHEMES, NO_SCHEME),
    )
    strict: bool = option(False, "count only well-formed spans, as seqeval's strict mode does")

    def tagset(self, names: Sequence[str], gold: Ints, sequences: Longs) -> Tagset | None:
        if self.scheme and self.scheme != NO_SCHEME:
            return Tagset.named(names, self.scheme)
        tagset = None if self.scheme else detect(names, gold, sequences)
        if self.strict and not tagset and {*names} != {"O"}:
            raise OptionError("strict scores spans, but the labels mark none. Name their scheme")
        return tagset


@dataclass(frozen=True)
class Counts:
    """How many spans or tokens were right, were predicted, and are in the gold labels.

    Precision, recall and F1 are 0 where they would divide by zero.
    """

    right: int
    predicted: int
    gold: int

    @property
    def precision(self) -> float:
        return self.right / max(self.predicted, 1)

    @property
    def recall(self) -> float:
        return self.right / max(self.gold, 1)

    @property
    def f1(self) -> float:
        return 2 * self.right / max(self.predicted + self.gold, 1)

    def as_dict(self) -> dict[str, float]:
        return {"precision": self.precision, "recall": self.recall, "f1": self.f1, **asdict(self)}


@dataclass(frozen=True)
class Scores:
    """The result of an evaluation. Print it for a report."""

    tokens: int
    sequences: int
    token_accuracy: float
    sequence_accuracy: float
    labels: Mapping[str, Counts]  # counts of tokens, for each label
    confusions: Mapping[tuple[str, str], int]  # by (gold, predicted), the commonest first
    spans: Counts | None  # None if the labels do not mark spans
    types: Mapping[str, Counts]  # counts of spans, for each type
    words: Counts | None  # spans whatever their type, if the labels are those of a segmentation
    outside: tuple[str, ...]  # the labels that were taken to be outside all spans
    scheme: str | None = None  # in which the spans were read
    strict: bool = False  # whether only well-formed spans counted

    @classmethod
    def of(
        cls, names: Sequence[str], gold: Ints, predicted: Ints, sequences: Longs, scoring: Scoring
    ) -> Self:
        """Compare numbered labels. Every name must occur, and no sequence may be empty."""
        wrong = gold != predicted
        pairs = gold[wrong].astype(np.int64) * len(names) + predicted[wrong]
        confusions = {
            (names[pair // len(names)], names[pair % len(names)]): count
            for pair, count in np.transpose(np.unique(pairs, return_counts=True)).tolist()
        }
        spans, types, words = None, dict[str, Counts](), None
        if tagset := scoring.tagset(names, gold, sequences):
            spans, types, words = _compare_spans(tagset, gold, predicted, sequences, scoring.strict)
        return cls(
            tokens=len(gold),
            sequences=len(sequences) - 1,
            token_accuracy=float(np.mean(~wrong)),
            sequence_accuracy=float(np.mean(~np.logical_or.reduceat(wrong, sequences[:-1]))),
            labels=_counts(names, gold[~wrong], predicted, gold),
            confusions=dict(sorted(confusions.items(), key=lambda item: (-item[1], item[0]))),
            spans=spans,
            types=types,
            words=words,
            outside=tuple(sorted(tagset.outside)) if tagset else (),
            scheme=tagset.scheme.name if tagset else None,
            strict=scoring.strict,
        )

    def as_dict(self) -> dict[str, Any]:
        """Return everything in types that JSON can hold."""
        return vars(self) | {
            "labels": {name: counts.as_dict() for name, counts in self.labels.items()},
            "confusions": [
                {"gold": gold, "predicted": predicted, "count": count}
                for (gold, predicted), count in self.confusions.items()
            ],
            "spans": self.spans and self.spans.as_dict(),
            "types": {name: counts.as_dict() for name, counts in self.types.items()},
            "words": self.words and self.words.as_dict(),
            "outside": list(self.outside),
        }

    def report(self, top: int = 10) -> str:
        """Give accuracies, a table by span type or else by label, and the `top` confusions."""
        parts = [
            f"token accuracy    {self.token_accuracy:7.2%} of {self.tokens:,}\n"
            f"sequence accuracy {self.sequence_accuracy:7.2%} of {self.sequences:,}"
        ]
        rows = [*self.labels.items()]
        if self.spans:
            parts[0] += f"\nscheme             {self.scheme}" + ", strict" * self.strict
            rows = [*self.types.items()] if any(self.types) else []
            rows += [("all spans", self.spans)] if rows or not self.words else []
            rows += [("all words", self.words)] if self.words else []
        heading = ["precision", "recall", "F1", "gold", "predicted"]
        heading.append("span type" if self.spans else "label")
        parts.append(aligned([heading, *map(_row, rows)]))
        if set(self.outside) - {"O"}:
            parts.append("taken to be outside all spans: " + printable(", ".join(self.outside)))
        if confusions := list(islice(self.confusions.items(), top)):
            lines = [(f"{count:,}", " -> ".join(pair)) for pair, count in confusions]
            parts.append(aligned([("tokens", "gold -> predicted"), *lines]))
        return "\n\n".join(parts)

    def __str__(self) -> str:
        return self.report()


def _row(named: tuple[str, Counts]) -> list[str]:
    name, counts = named
    ratios = [f"{ratio:.2%}" for ratio in (counts.precision, counts.recall, counts.f1)]
    return [*ratios, f"{counts.gold:,}", f"{counts.predicted:,}", name]


def _counts(names: Sequence[str], *right_predicted_gold: Any) -> dict[str, Counts]:
    totals = [np.bincount(numbers, minlength=len(names)) for numbers in right_predicted_gold]
    rows = zip(names, np.transpose(totals).tolist(), strict=True)
    return {name: Counts(*row) for name, row in sorted(rows)}


def _compare_spans(
    tagset: Tagset, gold: Ints, predicted: Ints, sequences: Longs, strict: bool
) -> tuple[Counts, dict[str, Counts], Counts | None]:
    """Return the counts of all spans, of each type, and of words if this is a segmentation."""
    wanted, given = (tagset.spans(labels, sequences, strict) for labels in (gold, predicted))
    placed, right = given.placed_in(wanted)
    totals = len(given.types), len(wanted.types)
    segments = tagset.scheme.name == "BMES" or (tagset.types == [""] and not tagset.outside)
    return (
        Counts(int(right.sum()), *totals),
        _counts(tagset.types, given.types[right], given.types, wanted.types),
        Counts(int(placed.sum()), *totals) if segments else None,
    )
