"""The options of training, for `train` and for the commands."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pycrfpp.datasets.options import DataOptions
from pycrfpp.entities.balance import MOST_RECALL
from pycrfpp.errors import OptionError
from pycrfpp.solvers.options import SolverOptions
from pycrfpp.support.schemes import NO_SCHEME, SCHEMES
from pycrfpp.support.settings import option


@dataclass(frozen=True)
class Options(SolverOptions, DataOptions):
    megabytes: float | None = option(
        None,
        "train the most accurate model that fits in a file of this many million bytes; "
        "C and the share of L1 are chosen too, unless they are given",
        above=0,
        metavar="SIZE",
    )
    choose_c: bool | None = option(
        None, "with --megabytes, choose C on held-out data; the default unless C is given"
    )
    patience: int | None = option(
        None, "stop after N iterations without a better dev score, and keep the best", least=1
    )
    scheme: str | None = option(
        None,
        "make the model give only labellings that are well-formed in this scheme",
        choices=(*SCHEMES, NO_SCHEME),
    )
    softmax_margin: float | None = option(
        None,
        "in training, add a cost to the score of each wrong label, most of all for a missed span; "
        "the default is 0, but 1 with --label-parts, and for the template 'entities' 0.4 to 1.25, "
        "more where spans are rarer",
        least=0,
        most=10,
        metavar="SCALE",
    )
    recall: float = option(
        0.0,
        "add this to the score of each span: above 0 finds more of them, and below 0 fewer",
        least=-MOST_RECALL,
        most=MOST_RECALL,
        metavar="BONUS",
    )
    threads: int | None = option(None, "use N threads (0 or none: all CPUs)", least=0, flag="-p")
    checkpoint: str | None = option(
        None,
        "save the model so far to this file now and then; resume with a warm start from it",
        metavar="FILE",
    )
    checkpoint_seconds: float = option(60.0, "time between checkpoints", least=0, metavar="SECONDS")

    # The defaults with `label_parts`. docs/training.md says how they were chosen.
    PART_DEFAULTS: ClassVar = {"c": 1.5, "l1_ratio": 0.2, "tolerance": 0.015}
    # The defaults with `megabytes`. On held-out data of four corpora, shares of L1 from 0.3 to 0.5
    # scored alike, and a tighter tolerance only took longer.
    SMALL_DEFAULTS: ClassVar = {"l1_ratio": 0.5, "tolerance": 0.01}

    @classmethod
    def take(cls, values: dict[str, Any]) -> Self:
        """Some defaults depend on other options. A value that is given always wins."""
        is_crf = str(values.get("algorithm", "crf")).lower() == "crf"
        if is_crf and values.get("megabytes"):
            if values.get("choose_c") is None:
                values["choose_c"] = "c" not in values
            values |= cls.SMALL_DEFAULTS | values
        elif values.get("choose_c"):
            raise OptionError(
                "choose_c needs megabytes and the algorithm 'crf'. Otherwise use tune"
            )
        elif is_crf and values.get("label_parts"):
            values |= cls.PART_DEFAULTS | values
        return super().take(values)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.algorithm != "crf":
            for name in ("l1_ratio", "unknown", "either", "softmax_margin", "label_parts"):
                if getattr(self, name):
                    raise OptionError(f"{name} needs the algorithm 'crf', not {self.algorithm!r}")

    @property
    def groups_features(self) -> bool:
        return self.algorithm == "crf"  # the other trainers have no penalty to adjust
