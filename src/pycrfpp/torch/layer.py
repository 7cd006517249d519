"""The CRF layer. It only translates: tensors go to `pycrfpp.lattice` as arrays, and come back."""

from collections.abc import Callable, Sequence
from functools import wraps
from itertools import accumulate
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pycrfpp.errors import DataError, OptionError
from pycrfpp.lattice import Gradient, Lattice, ScoreError
from pycrfpp.support.schemes import Tagset

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Array = NDArray[Any]

_REDUCTIONS = ("none", "sum", "mean", "token_mean")
_INITIAL_RANGE = 0.1  # as in pytorch-crf


def _eager(method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Keep torch.compile from tracing the NumPy inside a method.

    Decorating with `torch.compiler.disable` would make every program import the compiler.
    """

    @wraps(method)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if torch.jit.is_tracing():  # the trace would record this call's result as a constant
            raise RuntimeError(
                "pycrfpp.torch.CRF cannot be traced or exported: export the encoder alone"
            )
        chosen = torch.compiler.disable(method) if torch.compiler.is_compiling() else method
        result: Result = chosen(*arguments, **keywords)
        return result

    return call


class CRF(nn.Module):  # type: ignore[misc]  # mypy does not read PyTorch: see pyproject.toml
    """A linear-chain CRF on top of a network's scores, with the interface of `torchcrf.CRF`.

    `emissions` is [tokens, batch, num_tags], and `tags` and `mask` are [tokens, batch]. With
    `batch_first` the first two axes are swapped. A mask may have gaps, which the chain steps over.

    Args:
        num_tags: the number of tags.
        batch_first: whether the batch is the first axis.
        labels: the name of each tag, for `scheme`.
        scheme: a scheme such as "BIO". Ill-formed labellings then have a probability of zero.
        unknown: the number that stands in `tags` for a token that may have any tag.
    """

    def __init__(
        self,
        num_tags: int,
        batch_first: bool = False,
        *,
        labels: Sequence[str] | None = None,
        scheme: str | None = None,
        unknown: int | None = None,
    ) -> None:
        if num_tags <= 0:
            raise OptionError(f"invalid number of tags: {num_tags}")
        if (labels is None) != (scheme is None):
            raise OptionError("labels and scheme go together: the labels name the scheme's tags")
        if labels is not None and [isinstance(label, str) for label in labels] != [True] * num_tags:
            raise OptionError(f"labels must be a list of {num_tags} strings, one for each tag")
        if unknown is not None and (not isinstance(unknown, int) or 0 <= unknown < num_tags):
            raise OptionError(f"unknown must be a whole number that is no tag, not {unknown!r}")
        super().__init__()
        self.num_tags, self.batch_first = num_tags, batch_first
        self.scheme, self.unknown = scheme, unknown
        # Plain bytes stay on the CPU, and leave the state_dict as pytorch-crf's.
        self._permitted = None
        if labels is not None and scheme is not None:
            self._permitted = Tagset.named(list(labels), scheme).permitted().tobytes()
        self.start_transitions = nn.Parameter(torch.empty(num_tags))
        self.end_transitions = nn.Parameter(torch.empty(num_tags))
        self.transitions = nn.Parameter(torch.empty(num_tags, num_tags))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the parameters uniformly from -0.1 to 0.1. A seed gives pytorch-crf's values."""
        for parameter in (self.start_transitions, self.end_transitions, self.transitions):
            nn.init.uniform_(parameter, -_INITIAL_RANGE, _INITIAL_RANGE)

    def extra_repr(self) -> str:
        return f"num_tags={self.num_tags}" + (f", scheme={self.scheme!r}" if self.scheme else "")

    @_eager
    def forward(
        self, emissions: Tensor, tags: Tensor, mask: Tensor | None = None, reduction: str = "sum"
    ) -> Tensor:
        """Return the log-likelihood of the tags. The loss is its negative.

        `tags` may also be booleans shaped as `emissions`, for the tags that each token may have.
        `reduction` is "none" for a value for each sequence, "sum", "mean" over the sequences, or
        "token_mean" over the tokens.
        """
        self._check_shapes(emissions, tags, mask)
        if reduction not in _REDUCTIONS:
            raise OptionError(f"invalid reduction: {reduction}")
        scores = emissions, self.transitions, self.start_transitions, self.end_transitions
        try:
            lattice = self._lattice(mask, *scores)
        except ScoreError:
            # Mixed precision relies on NaN coming through, so that it can skip the step.
            lost = torch.stack([tensor.sum() for tensor in scores]).sum() * torch.nan
            return lost.repeat(len(self._array(emissions))) if reduction == "none" else lost
        labels = self._labels(tags, mask)
        factor, gradient = 1.0, None
        if reduction in ("mean", "token_mean"):
            factor /= max(1, len(labels) if reduction == "mean" else int(lattice.lengths.sum()))
        if reduction != "none" and torch.is_grad_enabled():
            # All sequences will have the same weight, so one pass can give the gradient as well.
            gradient = lattice.gradient(labels)
        values = lattice.log_probability(labels) if gradient is None else gradient.value
        if self.scheme and values.min(initial=0) == -np.inf:
            raise DataError(
                f"the tags of sequence {values.argmin()} are impossible: they break the "
                f"{self.scheme} scheme, or have an emission of -inf"
            )
        value = values if reduction == "none" else values.sum() * factor
        loss = _Loss(lattice, labels, value, gradient, factor, self.batch_first)
        return _LogLikelihood.apply(loss, *scores)

    @_eager
    def decode(self, emissions: Tensor, mask: Tensor | None = None) -> list[list[int]]:
        """Return the best tags of each sequence: one for each token that the mask has on."""
        lattice = self.lattice(emissions, mask)
        labels, scores = lattice.viterbi()
        if scores.min(initial=0) == -np.inf:
            raise DataError(f"every labelling of sequence {scores.argmin()} is forbidden")
        tags, lengths = labels[labels >= 0].tolist(), lattice.lengths.tolist()
        return [tags[stop - n : stop] for n, stop in zip(lengths, accumulate(lengths), strict=True)]

    @_eager
    def nbest(
        self, emissions: Tensor, n: int, mask: Tensor | None = None
    ) -> list[list[tuple[list[int], float]]]:
        """Return each sequence's n best labellings, or all that it has, with log-probabilities."""
        lattice = self.lattice(emissions, mask)
        return [
            [
                (tags[tags >= 0].tolist(), min(float(score - log_z), 0.0))
                for tags, score in zip(labellings, scores, strict=True)
                if score > -np.inf
            ]
            for labellings, scores, log_z in zip(
                *lattice.nbest(n), lattice.log_partition(), strict=True
            )
        ]

    @_eager
    def marginals(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return each tag's probability at each token, and 0 where masked. It has no gradient."""
        marginals = self.lattice(emissions, mask).marginals()
        dtype = torch.promote_types(emissions.dtype, self.transitions.dtype)
        return _tensor(_swapped(marginals, self.batch_first), dtype, emissions.device)

    @_eager
    def lattice(self, emissions: Tensor, mask: Tensor | None = None) -> Lattice:
        """Return the batch as a `pycrfpp.lattice.Lattice`, in which the batch is the first axis."""
        self._check_shapes(emissions, None, mask)
        parameters = self.transitions, self.start_transitions, self.end_transitions
        return self._lattice(mask, emissions, *parameters)

    def _lattice(self, mask: Tensor | None, emissions: Tensor, *parameters: Tensor) -> Lattice:
        node, (path, start, end) = self._array(emissions), map(_numpy, parameters)
        if self._permitted is not None:
            permitted = np.frombuffer(self._permitted, bool).reshape(-1, self.num_tags)
            table = np.where(permitted, np.vstack([path, start, end]), path.dtype.type(-np.inf))
            path, start, end = table[:-2], table[-2], table[-1]
        lattice = Lattice(
            node,
            path,
            start=start,
            end=end,
            mask=None if mask is None else self._array(mask),
            dtype=np.float64 if np.float64 in (node.dtype, path.dtype) else np.float32,
            threads=torch.get_num_threads(),
        )
        if 0 in (lengths := lattice.lengths.tolist()):  # most likely, the mask marks the padding
            raise DataError(
                f"the mask has no token on in sequence {lengths.index(0)}. pytorch-crf's rule is "
                f"that the mask of the first timestep must all be on; here any timestep will do"
            )
        return lattice

    def _labels(self, tags: Tensor, mask: Tensor | None) -> Array:
        """Return a copy of the tags in the lattice's terms, where -1 is unknown."""
        given = self._array(tags)
        if given.ndim == 3:
            return given.copy()
        if self.unknown != -1 and -1 in (given if mask is None else given[self._array(mask) != 0]):
            raise DataError(
                "the tag -1 is not masked: mask padding, or for partial tags use CRF(unknown=-1)"
            )
        if self.unknown is None:
            return given.copy()
        return np.where(given == self.unknown, np.int64(-1), given)

    def _array(self, tensor: Tensor) -> Array:
        return _swapped(_numpy(tensor), self.batch_first)

    def _check_shapes(self, emissions: Tensor, tags: Tensor | None, mask: Tensor | None) -> None:
        """Raise the errors of pytorch-crf in its words, which programs may look for."""
        shape = tuple(emissions.shape)
        if len(shape) != 3:
            raise DataError(f"emissions must have dimension of 3, got {len(shape)}")
        if shape[2] != self.num_tags:
            raise DataError(
                f"expected last dimension of emissions is {self.num_tags}, got {shape[2]}"
            )
        if tags is not None and tags.dtype == torch.bool and tags.shape == shape:
            tags = None
        for name, tensor in (("tags", tags), ("mask", mask)):
            if tensor is not None and tensor.shape != shape[:2]:
                raise DataError(
                    f"the first two dimensions of emissions and {name} must match, "
                    f"got {shape[:2]} and {tuple(tensor.shape)}"
                )


class _Loss(NamedTuple):
    """A log-likelihood that has been computed, and what its gradient will need."""

    lattice: Lattice
    labels: Array
    value: Array
    gradient: Gradient | None  # of the sum over the sequences, if it is known already
    factor: float  # by which the reduction multiplied each sequence's value
    batch_first: bool


class _LogLikelihood(torch.autograd.Function):  # type: ignore[misc]
    """Attach a `_Loss` to the graph of the emissions, transitions, start and end scores."""

    @staticmethod
    def forward(context: Any, loss: _Loss, *scores: Tensor) -> Tensor:
        context.loss, context.kinds = loss, [(tensor.dtype, tensor.device) for tensor in scores]
        (first, device), (second, _) = context.kinds[:2]
        value = np.asarray(loss.value, loss.lattice.dtype)
        return _tensor(value, torch.promote_types(first, second), device)

    @staticmethod
    @_eager
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        # `once_differentiable` would not do: it lets a gradient penalty through as a constant.
        if torch.is_grad_enabled():
            raise RuntimeError(
                "pycrfpp.torch.CRF has no second derivative: double backward, which "
                "create_graph=True asks for, is not supported"
            )
        loss: _Loss = context.loss
        weights = _numpy(upstream)
        if loss.gradient is None:
            _, node, *others = loss.lattice.gradient(loss.labels, weights)
        else:
            weight = float(weights) * loss.factor
            with np.errstate(over="ignore", invalid="ignore"):  # a gradient scaler expects these
                node, *others = [array * weight for array in loss.gradient[1:]]
        parts = zip((_swapped(node, loss.batch_first), *others), context.kinds, strict=True)
        return None, *[_tensor(array, *kind) for array, kind in parts]


def _numpy(tensor: Tensor) -> Array:
    """Return a tensor's values on the CPU. NumPy has no bfloat16, and is slow at float16."""
    if tensor.dtype in (torch.bfloat16, torch.float16):
        tensor = tensor.detach().cpu().float()
    array: Array = tensor.numpy(force=True)
    return array


def _tensor(array: Array, dtype: torch.dtype, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor if tensor.dtype == dtype and device.type == "cpu" else tensor.to(device, dtype)


def _swapped(array: Array, batch_first: bool) -> Array:
    """Go from the layer's order of axes to the lattice's, or back."""
    return array if batch_first else array.swapaxes(0, 1)
