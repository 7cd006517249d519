"""From sklearn-crfsuite's parameters to the options of `train`."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pycrfpp.errors import OptionError
from pycrfpp.support.settings import Settings, option
from pycrfpp.training.options import Options

_LARGEST_C = 1e9  # what stands for no penalty at all

# The parameters that each algorithm takes, of those that not all take.
_ALGORITHMS = {"lbfgs": ("c1", "c2", "delta"), "l2sgd": ("c2", "delta"), "ap": ()}

# These steer parts of CRFsuite that have no counterpart here. Naming a default asks for nothing.
_FOREIGN_DEFAULTS = {
    "num_memories": 6,
    "epsilon": 1e-5,
    "period": 10,
    "linesearch": "MoreThuente",
    "max_linesearch": 20,
    "calibration_eta": 0.1,
    "calibration_rate": 2.0,
    "calibration_samples": 1000,
    "calibration_candidates": 10,
    "calibration_max_trials": 20,
    "pa_type": None,
    "c": None,
    "error_sensitive": None,
    "averaging": None,
    "variance": None,
    "gamma": None,
    "keep_tempfiles": False,
    "trainer_cls": None,
}


def refuse_foreign(parameters: Mapping[str, Any]) -> None:
    for name, value in parameters.items():
        if name not in _FOREIGN_DEFAULTS:
            raise OptionError(f"CRF has no parameter {name!r}")
        if value is not None and value != _FOREIGN_DEFAULTS[name]:
            raise OptionError(
                f"{name}={value!r} cannot be honoured: it steers a part of CRFsuite that has no "
                "counterpart here. Remove it. To stop sooner or later, set delta or max_iterations"
            )


@dataclass(frozen=True)
class _Checked(Settings):
    algorithm: str = option("lbfgs", "the trainer", choices=tuple(_ALGORITHMS))
    min_freq: float | None = option(None, "drop the pairs whose values sum to less")
    all_possible_states: bool = option(False, "a weight for every attribute and label")
    all_possible_transitions: bool = option(False, "a weight for every pair of labels")
    c1: float = option(0.0, "the coefficient of |w|", least=0, most=1e8)
    c2: float = option(1.0, "the coefficient of w^2", least=0, most=1e8)
    max_iterations: int | None = option(None, "stop after so many iterations", least=1)
    delta: float | None = option(None, "the tolerance", above=0)


def options_for(parameters: Mapping[str, Any], threads: int | None) -> Options:
    """CRFsuite's penalty is c1 |w| + c2 w^2, and ours is (ratio |w| + (1 - ratio) w^2 / 2) / C."""
    given = {name: value for name, value in parameters.items() if value is not None}
    if given.get("algorithm") == "averaged-perceptron":
        given["algorithm"] = "ap"
    if isinstance(limit := given.get("max_iterations"), numbers.Real) and limit % 1 == 0:
        given["max_iterations"] = round(limit)  # as a search over a range of floats gives it
    checked = _Checked.of(given)
    for name in _ALGORITHMS["lbfgs"]:
        if name in given and name not in _ALGORITHMS[checked.algorithm]:
            raise OptionError(f"the algorithm {checked.algorithm!r} does not take {name}")
    options = Options(
        sparse=not checked.all_possible_states,
        sparse_edges=not checked.all_possible_transitions,
        pair_cutoff=checked.min_freq,
        max_iterations=checked.max_iterations,
        tolerance=checked.delta or Options.tolerance,
        threads=threads,
    )
    if checked.algorithm == "ap":
        return replace(
            options, algorithm="perceptron", max_iterations=options.max_iterations or 100
        )
    strength = max(checked.c1 + 2 * checked.c2, 1 / _LARGEST_C)
    return replace(options, c=min(1 / strength, _LARGEST_C), l1_ratio=checked.c1 / strength)
