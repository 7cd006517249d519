"""CRFsuite's algorithms and their parameters, and the options of training that they stand for."""

from collections.abc import Mapping
from dataclasses import Field, dataclass, fields, replace
from typing import TYPE_CHECKING, Any

from pycrfpp.errors import OptionError
from pycrfpp.support.settings import Settings, kind_of, option

if TYPE_CHECKING:
    from pycrfpp.training.options import Options

_LARGEST_C = 1e9  # what stands for no penalty at all
_NO_LIMIT = 2**31 - 1  # C's largest int, which stands for no limit on the iterations
_UNUSED = "steers CRFsuite's own optimiser, and has no effect here"

# Each algorithm's parameters, under CRFsuite's names and with its defaults.
_SHARED = {
    "feature.minfreq": 0.0,
    "feature.possible_states": False,
    "feature.possible_transitions": False,
}
_ONLINE = {"max_iterations": 100, "epsilon": 0.0}
DEFAULTS: dict[str, dict[str, Any]] = {
    "lbfgs": {
        **_SHARED,
        "c1": 0.0,
        "c2": 1.0,
        "max_iterations": _NO_LIMIT,
        "num_memories": 6,
        "epsilon": 1e-5,
        "period": 10,
        "delta": 1e-5,
        "linesearch": "MoreThuente",
        "max_linesearch": 20,
    },
    "l2sgd": {
        **_SHARED,
        "c2": 1.0,
        "max_iterations": 1000,
        "period": 10,
        "delta": 1e-6,
        "calibration.eta": 0.1,
        "calibration.rate": 2.0,
        "calibration.samples": 1000.0,
        "calibration.candidates": 10,
        "calibration.max_trials": 20,
    },
    "ap": {**_SHARED, **_ONLINE},
    "pa": {**_SHARED, "type": 1, "c": 1.0, "error_sensitive": True, "averaging": True, **_ONLINE},
    "arow": {**_SHARED, "variance": 1.0, "gamma": 1.0, **_ONLINE},
}
_ALIASES = {"averaged-perceptron": "ap", "passive-aggressive": "pa"}


def algorithm_named(name: Any) -> str:
    """Return the key of `DEFAULTS` for any of an algorithm's names."""
    lower = str(name).lower()
    algorithm = _ALIASES.get(lower, lower)
    if algorithm not in DEFAULTS:
        raise OptionError(f"algorithm must be one of {', '.join(DEFAULTS)}, not {name!r}")
    return algorithm


def _unset(help: str, **details: Any) -> Any:
    return option(None, help, **details)


@dataclass(frozen=True)
class Hyperparameters(Settings):
    """The parameters that a user has set, under sklearn-crfsuite's names. None is the default."""

    algorithm: str = option("lbfgs", "the trainer", choices=tuple(DEFAULTS))
    min_freq: float | None = _unset(
        "drop the (attribute, label) and (label, label) pairs whose values sum to less; "
        "unless it is set, no pair is dropped",
        name="feature.minfreq",
    )
    all_possible_states: bool | None = _unset(
        "give every attribute a weight for every label", name="feature.possible_states"
    )
    all_possible_transitions: bool | None = _unset(
        "give every pair of labels a weight", name="feature.possible_transitions"
    )
    c1: float | None = _unset("the coefficient of the L1 penalty, |w|", least=0, most=1e8)
    c2: float | None = _unset("the coefficient of the L2 penalty, w^2", least=0, most=1e8)
    max_iterations: int | None = _unset("stop after so many iterations", least=0)
    num_memories: int | None = _unset(_UNUSED)
    epsilon: float | None = _unset(
        "ap, pa and arow stop when the mean loss of a sequence is below this; lbfgs ignores it",
        least=0,
    )
    period: int | None = _unset(_UNUSED)
    delta: float | None = _unset(
        "stop when the objective is within about this share of its minimum", least=0
    )
    linesearch: str | None = _unset(_UNUSED)
    max_linesearch: int | None = _unset(_UNUSED)
    calibration_eta: float | None = _unset(_UNUSED, name="calibration.eta")
    calibration_rate: float | None = _unset(_UNUSED, name="calibration.rate")
    calibration_samples: float | None = _unset(_UNUSED, name="calibration.samples")
    calibration_candidates: int | None = _unset(_UNUSED, name="calibration.candidates")
    calibration_max_trials: int | None = _unset(_UNUSED, name="calibration.max_trials")
    pa_type: int | None = _unset(
        "0 has no slack, 1 is PA-I and 2 is PA-II", least=0, most=2, name="type"
    )
    c: float | None = _unset("the aggressiveness of PA-I and PA-II", above=0)
    error_sensitive: bool | None = _unset(
        "ask for a margin of the square root of the number of wrong labels, in place of 1"
    )
    averaging: bool | None = _unset("return the mean of the weights over all the steps")
    variance: float | None = _unset("the variance that each weight starts with", above=0)
    gamma: float | None = _unset("the larger it is, the smaller the updates", above=0)

    def __post_init__(self) -> None:
        object.__setattr__(self, "algorithm", algorithm_named(self.algorithm))
        super().__post_init__()

    def given(self) -> dict[str, Any]:
        """Return the parameters that are set, under CRFsuite's names."""
        values = {name: getattr(self, field.name) for name, field in FIELDS.items()}
        return {name: value for name, value in values.items() if value is not None}

    def in_effect(self) -> dict[str, Any]:
        """Return all of the algorithm's parameters, under CRFsuite's names."""
        return DEFAULTS[self.algorithm] | self.given()

    def with_value(self, name: str, value: Any) -> "Hyperparameters":
        """Set a parameter by CRFsuite's name. As there, a number may be given as a string."""
        field = self.field_of(name)
        if kind_of(field) is not str:
            try:
                number = float(value)
                value = number if kind_of(field) is float else kind_of(field)(number)
            except (TypeError, ValueError, OverflowError):
                raise OptionError(f"{name} must be a number, not {value!r}") from None
        return replace(self, **{field.name: value})

    def field_of(self, name: str) -> "Field[Any]":
        if name not in DEFAULTS[self.algorithm]:
            known = ", ".join(DEFAULTS[self.algorithm])
            raise OptionError(f"Parameter not found: {name}. {self.algorithm!r} takes {known}")
        return FIELDS[name]

    def options(self, threads: int | None = None) -> "Options":
        """Return the options of training that give the model that CRFsuite would train."""
        from pycrfpp.training.options import Options  # a program that only tags never needs it

        values = self.in_effect()
        options = Options(
            sparse=not self.all_possible_states,
            sparse_edges=not self.all_possible_transitions,
            pair_cutoff=self.min_freq,
            threads=threads,
        )
        if "c2" not in values:  # a mistake-driven trainer, whose parameters are options here too
            shared = ("pa_type", "c", "error_sensitive", "averaging", "variance", "gamma")
            chosen = {name: value for name in shared if (value := getattr(self, name)) is not None}
            return replace(
                options,
                algorithm="perceptron" if self.algorithm == "ap" else self.algorithm,
                max_iterations=values["max_iterations"],
                min_loss=values["epsilon"],
                **chosen,
            )
        # CRFsuite's penalty is c1 |w| + c2 w^2, and ours is (ratio |w| + (1 - ratio) w^2 / 2) / C.
        c1 = values.get("c1", 0.0)
        strength = max(c1 + 2 * values["c2"], 1 / _LARGEST_C)
        return replace(
            options,
            c=min(1 / strength, _LARGEST_C),
            l1_ratio=c1 / strength,
            max_iterations=None if self.max_iterations in (0, _NO_LIMIT) else self.max_iterations,
            tolerance=self.delta or options.tolerance,
        )

    @classmethod
    def of_estimator(cls, attributes: Mapping[str, Any]) -> "Hyperparameters":
        """Take the parameters from the attributes of a scikit-learn estimator."""
        chosen = cls(attributes.get("algorithm") or cls.algorithm)
        for name, field in FIELDS.items():
            if (value := attributes.get(field.name)) is not None:
                if name not in DEFAULTS[chosen.algorithm]:
                    raise OptionError(
                        f"the algorithm {chosen.algorithm!r} does not take {field.name}"
                    )
                chosen = chosen.with_value(name, value)
        return chosen


# Each parameter's field, by CRFsuite's name.
FIELDS = {field.metadata.get("name", field.name): field for field in fields(Hyperparameters)[1:]}
