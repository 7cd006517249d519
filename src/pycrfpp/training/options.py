"""The options of training, for `train` and for the commands."""

from dataclasses import dataclass

from pycrfpp.datasets.options import DataOptions
from pycrfpp.errors import OptionError
from pycrfpp.support.schemes import NO_SCHEME, SCHEMES
from pycrfpp.support.settings import option


@dataclass(frozen=True)
class Options(DataOptions):
    algorithm: str = option(
        "crf",
        "maximise the likelihood, or use one of two mistake-driven trainers",
        choices=("crf", "mira", "perceptron"),
        flag="-a",
    )
    c: float = option(
        1.0,
        "the penalty is divided by C, so a larger C fits the data more closely",
        least=1e-9,
        most=1e9,
        flag="-c",
    )
    l1_ratio: float = option(
        0.0,
        "the share of the penalty that is |w| and not w^2/2; 1 is CRF++'s CRF-L1",
        least=0,
        most=1,
        metavar="SHARE",
    )
    solver: str = option(
        "auto", "stochastic passes wherever they apply, or plain L-BFGS", choices=("auto", "lbfgs")
    )
    tolerance: float = option(
        1e-4,
        "stop when the objective seems to be within about this share of its minimum",
        above=0,
        flag="-e",
        metavar="SHARE",
    )
    max_iterations: int | None = option(
        None, "stop after N iterations (20 for the perceptron, else 100,000)", least=1, flag="-m"
    )
    shrinking: int = option(
        20, "MIRA skips a sequence that was right N times running", least=1, flag="-H"
    )
    patience: int | None = option(
        None, "stop after N iterations without a better dev score, and keep the best", least=1
    )
    scheme: str | None = option(
        None,
        "make the model give only labellings that are well-formed in this scheme",
        choices=(*SCHEMES, NO_SCHEME),
    )
    threads: int | None = option(None, "use N threads (0 or none: all CPUs)", least=0, flag="-p")
    checkpoint: str | None = option(
        None,
        "save the model so far to this file now and then; resume with a warm start from it",
        metavar="FILE",
    )
    checkpoint_seconds: float = option(60.0, "time between checkpoints", least=0, metavar="SECONDS")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.algorithm != "crf":
            for name in ("l1_ratio", "unknown", "either"):
                if getattr(self, name):
                    raise OptionError(f"{name} needs the algorithm 'crf', not {self.algorithm!r}")

    @property
    def iteration_limit(self) -> int:
        return self.max_iterations or (20 if self.algorithm == "perceptron" else 100_000)

    @property
    def groups_features(self) -> bool:
        return self.algorithm == "crf"  # the other trainers have no penalty to adjust
