"""How well one labelling agrees with another."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import compress, islice
from typing import Any, Self

import numpy as np

from pycrfpp.analysis.columns import aligned
from pycrfpp.analysis.spans import SpanReader
from pycrfpp.support.arrays import Ints, Longs


@dataclass(frozen=True)
class Counts:
    """Of spans or of tokens. A ratio with nothing to divide by is 0."""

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
    labels: Mapping[str, Counts]  # of tokens
    confusions: Mapping[tuple[str, str], int]  # by (gold, predicted), the commonest first
    spans: Counts | None  # None if the labels do not mark spans
    types: Mapping[str, Counts]  # of spans
    words: Counts | None  # spans whatever their type, if the labels are those of a segmentation
    outside: tuple[str, ...]  # the labels that were taken to be outside all spans

    @classmethod
    def of(cls, names: Sequence[str], gold: Ints, predicted: Ints, sequences: Longs) -> Self:
        """Compare numbered labels. Each name is used, and no sequence is empty."""
        wrong = gold != predicted
        pairs = gold[wrong].astype(np.int64) * len(names) + predicted[wrong]
        confusions = {
            (names[pair // len(names)], names[pair % len(names)]): count
            for pair, count in np.transpose(np.unique(pairs, return_counts=True)).tolist()
        }
        reader = SpanReader(names)
        # Part-of-speech tags and the like may have a stray S or I among them.
        marks_spans = 2 * (reader.inside.sum() + reader.prefixes.count("O")) > len(names)
        spans, types, words = None, dict[str, Counts](), None
        if marks_spans and reader.types:
            spans, types, words = _compare_spans(reader, gold, predicted, sequences)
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
            outside=tuple(sorted(compress(names, ~reader.inside))) if spans else (),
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
            rows = [*self.types.items()] if any(self.types) else []
            rows += [("all spans", self.spans)] if rows or not self.words else []
            rows += [("all words", self.words)] if self.words else []
        heading = ["precision", "recall", "F1", "gold", "predicted"]
        heading.append("span type" if self.spans else "label")
        parts.append(aligned([heading, *map(_row, rows)]))
        if set(self.outside) - {"O"}:
            parts.append("taken to be outside all spans: " + ", ".join(self.outside))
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
    reader: SpanReader, gold: Ints, predicted: Ints, sequences: Longs
) -> tuple[Counts, dict[str, Counts], Counts | None]:
    gold_types, starts, stops = reader.find(gold, sequences)
    type_at, stop_at = np.zeros((2, len(gold)), np.int64)
    type_at[starts], stop_at[starts] = gold_types, stops
    types, starts, stops = reader.find(predicted, sequences)
    placed = stop_at[starts] == stops
    right = types[placed & (type_at[starts] == types)]
    segments = "M" in reader.prefixes or (reader.types == [""] and reader.inside.all())
    return (
        Counts(len(right), len(types), len(gold_types)),
        _counts(reader.types, right, types, gold_types),
        Counts(int(placed.sum()), len(types), len(gold_types)) if segments else None,
    )
