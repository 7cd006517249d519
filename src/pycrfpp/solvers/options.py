"""The options that choose a trainer, and say how it steps and when it stops."""

from dataclasses import dataclass, fields

from pycrfpp.support.settings import Settings, option


@dataclass(frozen=True)
class SolverOptions(Settings):
    algorithm: str = option(
        "crf",
        "maximise the likelihood, or use a mistake-driven trainer",
        choices=("crf", "mira", "perceptron", "pa", "arow"),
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
        "stop when the objective seems to be within three times this share of its minimum",
        above=0,
        flag="-e",
        metavar="SHARE",
    )
    max_iterations: int | None = option(
        None, "stop after N iterations (100,000 for crf and mira, else 20)", least=1, flag="-m"
    )
    shrinking: int = option(
        20,
        "MIRA skips a sequence that was right N times running",
        least=1,
        flag="-H",
        algorithms=("mira",),
    )
    pa_type: int = option(
        1,
        "PA's step has no bound (0), is at most C (1), or is damped by 1/C (2)",
        least=0,
        most=2,
        metavar="TYPE",
        algorithms=("pa",),
    )
    error_sensitive: bool = option(
        True,
        "PA asks for a margin of the square root of the number of wrong labels, not of 1",
        algorithms=("pa",),
    )
    averaging: bool = option(
        True,
        "the perceptron and PA give the mean of the weights over all steps, not the last ones",
        algorithms=("perceptron", "pa"),
    )
    variance: float = option(
        1.0, "AROW's first variance of each weight", least=1e-9, most=1e9, algorithms=("arow",)
    )
    gamma: float = option(
        1.0, "a larger one damps AROW's steps more", least=1e-9, most=1e9, algorithms=("arow",)
    )
    min_loss: float = option(
        0.0,
        "the perceptron, PA and AROW stop when their mean loss on a sequence is below this",
        least=0,
        metavar="LOSS",
        algorithms=("perceptron", "pa", "arow"),
    )

    @classmethod
    def unused_by(cls, algorithm: object) -> list[str]:
        """Return the options that are declared to be only for other `algorithms`."""
        users = {field.name: field.metadata.get("algorithms") for field in fields(cls)}
        return [name for name, some in users.items() if some and algorithm not in some]

    @property
    def iteration_limit(self) -> int:
        return self.max_iterations or (100_000 if self.algorithm in ("crf", "mira") else 20)
