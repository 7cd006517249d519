"""The PyTorch layer against pytorch-crf, against enumeration, and by finite differences."""

import copy
import doctest
import pickle
import subprocess
import sys
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pycrfpp import DataError, OptionError

torch = pytest.importorskip("torch")
torchcrf = pytest.importorskip("torchcrf")

from torch.testing import assert_close  # noqa: E402

from pycrfpp.torch import CRF  # noqa: E402

REDUCTIONS = ["none", "sum", "mean", "token_mean"]
BIO = {"labels": ["O", "B-X", "I-X"], "scheme": "BIO"}
GAPS = torch.tensor([[0, 1, 0, 1, 1], [1, 1, 0, 0, 1]]).bool()


def layer(tags=3, batch_first=True, **keywords):
    torch.manual_seed(0)
    crf = CRF(tags, batch_first, **keywords)
    for parameter in crf.parameters():
        torch.nn.init.normal_(parameter)
    return crf


def batch(size=2, tokens=5, tags=3, dtype=torch.float32):
    lengths = torch.randint(1, tokens + 1, (size, 1))
    emissions = (3 * torch.randn(size, tokens, tags)).to(dtype).requires_grad_()
    return emissions, torch.randint(tags, (size, tokens)), torch.arange(tokens) < lengths


def step(crf, emissions, *arguments):
    """Return the log-likelihood and all its gradients, with a weight for each sequence."""
    value = crf(emissions, *arguments)
    weights = torch.linspace(-1, 2, value.numel()).reshape(value.shape).to(value)
    inputs = [emissions, *crf.parameters()]
    return value, *torch.autograd.grad(value, inputs, weights, materialize_grads=True)


def peer_of(crf):
    peer = torchcrf.CRF(crf.num_tags, crf.batch_first).to(crf.transitions.dtype)
    peer.load_state_dict(crf.state_dict())
    return peer


@given(
    sizes=st.tuples(st.integers(1, 5), st.integers(1, 12), st.integers(1, 20)),
    batch_first=st.booleans(),
    masked=st.booleans(),
    reduction=st.sampled_from(REDUCTIONS),
    dtype=st.sampled_from([torch.float32, torch.float64]),
)
@settings(max_examples=80)
def test_values_gradients_and_tags_equal_those_of_pytorch_crf(
    sizes, batch_first, masked, reduction, dtype
):
    crf = layer(sizes[2], batch_first).to(dtype)
    emissions, tags, mask = (t if batch_first else t.transpose(0, 1) for t in batch(*sizes, dtype))
    # pytorch-crf's own default mask is of bytes, which PyTorch deprecates.
    peer, peer_mask = peer_of(crf), mask if masked else torch.ones_like(mask)
    mask, tolerance = mask if masked else None, 1e-4 if dtype == torch.float32 else 1e-12
    assert_close(
        step(crf, emissions, tags, mask, reduction),
        step(peer, emissions, tags, peer_mask, reduction),
        rtol=0,
        atol=tolerance,
    )
    assert crf.decode(emissions, mask) == peer.decode(emissions, peer_mask)


def test_parameters_are_those_of_pytorch_crf():
    layers = []
    for kind in (CRF, torchcrf.CRF):
        torch.manual_seed(1)
        layers.append(kind(4))
        layers[-1].reset_parameters()
    ours, peer = layers
    assert [*ours.state_dict()] == [*peer.state_dict()] == [*CRF(3, **BIO).state_dict()]
    assert_close(ours.state_dict(), peer.state_dict(), rtol=0, atol=0)
    assert (repr(ours), ours.batch_first) == (repr(peer), peer.batch_first)


@pytest.mark.parametrize(
    "call",
    [
        lambda kind, x, y: kind(0),
        lambda kind, x, y: kind(3)(x[0], y),
        lambda kind, x, y: kind(4)(x, y),
        lambda kind, x, y: kind(3)(x, y.T),
        lambda kind, x, y: kind(3)(x, y, GAPS.T),
        lambda kind, x, y: kind(3).decode(x, GAPS.T),
        lambda kind, x, y: kind(3)(x, y, reduction="total"),
        lambda kind, x, y: kind(3)(x, y, GAPS),
        lambda kind, x, y: kind(3).decode(x, GAPS),
    ],
)
def test_errors_are_those_of_pytorch_crf(call):
    with pytest.raises(ValueError) as theirs:
        call(torchcrf.CRF, *batch()[:2])
    with pytest.raises(ValueError) as ours:
        call(CRF, *batch()[:2])
    assert str(theirs.value) in str(ours.value)


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("kind", ["plain", "scheme", "partial"])
def test_gradcheck(kind, reduction):
    crf = layer(**({} if kind == "plain" else BIO), unknown=-1).double()
    tags = torch.tensor([[9, 1, 9, 2, 0], [0, 1, 9, 9, 2]])
    if kind == "partial":
        tags[:, 1] = -1
    names = [name for name, _ in crf.named_parameters()]

    def function(emissions, *parameters):
        values = dict(zip(names, parameters, strict=True))
        return torch.func.functional_call(crf, values, (emissions, tags, GAPS, reduction))

    assert torch.autograd.gradcheck(function, (batch(dtype=torch.float64)[0], *crf.parameters()))


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int64, torch.float32])
def test_a_mask_with_gaps_equals_the_tokens_moved_together(dtype):
    crf, (emissions, tags, _) = layer(), batch()
    inputs = emissions.masked_fill(~GAPS[..., None], torch.nan), tags.masked_fill(~GAPS, -100)
    together = emissions[GAPS].reshape(2, 3, 3), tags[GAPS].reshape(2, 3), GAPS.new_ones(2, 3)
    ours, theirs = crf(*inputs, GAPS.to(dtype), "token_mean"), peer_of(crf)(*together, "token_mean")
    assert_close(ours, theirs)
    assert_close(torch.autograd.grad(ours, emissions), torch.autograd.grad(theirs, emissions))
    assert crf.decode(inputs[0], GAPS.to(dtype)) == peer_of(crf).decode(*together[::2])


@pytest.mark.parametrize("constrained", [False, True])
def test_marginals_nbest_and_partial_tags_equal_enumeration(constrained):
    crf = layer(batch_first=False, unknown=-100, **(BIO if constrained else {})).double()
    emissions = torch.randn(4, 1, 3).double()
    every = [
        tags
        for tags in product(range(3), repeat=4)
        if not constrained or (0, 2) not in zip((0, *tags), tags, strict=False)
    ]
    table = torch.tensor(every).T
    logs = peer_of(crf)(emissions.expand(4, len(every), 3), table, table >= 0, "none")
    logs = logs.log_softmax(0).detach()
    ranked = sorted(zip(map(list, every), logs.tolist(), strict=True), key=lambda pair: -pair[1])
    assert crf.nbest(emissions, 100) == [[(tags, pytest.approx(log)) for tags, log in ranked]]
    assert crf.decode(emissions) == [ranked[0][0]]
    marginals = logs.exp() @ torch.nn.functional.one_hot(table).double()
    assert_close(crf.marginals(emissions), marginals[:, None])
    partial = torch.tensor([[-100], [2], [-100], [0]])
    assert_close(crf(emissions, partial), logs[(table[1] == 2) & (table[3] == 0)].logsumexp(0))
    sets = torch.ones(4, 1, 3, dtype=torch.bool)
    sets[2, 0, 1] = False
    assert_close(crf(emissions, sets), logs[table[2] != 1].logsumexp(0))


def test_bad_tags_and_options_are_refused():
    emissions, tags, _ = batch()
    for tag, message in [(3, "label 3 at sequence 0"), (-100, "label -100"), (-1, "not masked")]:
        with pytest.raises(DataError, match=message):
            layer()(emissions, torch.full_like(tags, tag))
    with pytest.raises(DataError, match=r"sequence 1 .* BIO scheme"):
        layer(**BIO)(emissions, torch.tensor([[0] * 5, [0, 2, 0, 0, 0]]))
    with pytest.raises(DataError, match="every labelling of sequence 0 is forbidden"):
        layer().decode(emissions - torch.inf)
    for keywords in [{"scheme": "BIO"}, BIO | {"labels": ["O"]}, BIO | {"scheme": "X"}]:
        with pytest.raises(OptionError):
            CRF(3, **keywords)
    with pytest.raises(OptionError, match="no tag"):
        CRF(3, unknown=2)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_computed_in_float32(dtype):
    crf, (emissions, tags, mask) = layer(), batch(dtype=dtype)
    value, gradient, *others = step(crf, emissions.float(), tags, mask)
    expected = value, gradient.to(dtype), *others
    assert_close(step(crf, emissions, tags, mask), expected, rtol=0, atol=0)
    found = step(crf.to(dtype), emissions, tags, mask)
    assert {tensor.dtype for tensor in (*found, crf.marginals(emissions))} == {dtype}
    expected = [tensor.to(dtype) for tensor in step(crf.float(), emissions.float(), tags, mask)]
    assert_close(found, expected, rtol=0, atol=0)


def test_autocast_no_grad_and_inference_mode():
    crf, encoder, (inputs, tags, mask) = layer(), torch.nn.Linear(3, 3), batch()
    with torch.autocast("cpu", torch.bfloat16):
        emissions = encoder(inputs)
        value = crf(emissions, tags, mask)
    value.backward()
    assert (emissions.dtype, value.dtype) == (torch.bfloat16, torch.float32)
    assert encoder.weight.grad.abs().sum() > 0
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            again = crf(emissions.float(), tags, mask)
        assert again == value and not again.requires_grad


@pytest.mark.parametrize("score", [torch.nan, torch.inf])
@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_an_overflow_comes_through_as_nan_for_the_gradient_scaler(score, reduction):
    crf, (emissions, tags, mask) = layer(), batch()
    expected = step(crf, emissions, tags, mask, reduction)
    emissions.data[0, 0, 0] = score
    for found, healthy in zip(step(crf, emissions, tags, mask, reduction), expected, strict=True):
        assert found.shape == healthy.shape and found.isnan().all()
    with pytest.raises(DataError, match="sequence 0, token 0"):
        crf.decode(emissions)


def test_backward_sees_the_inputs_as_they_were_and_can_be_repeated():
    crf, (emissions, tags, mask) = layer(), batch()
    expected, value = step(crf, emissions, tags, mask, "none"), crf(emissions, tags, mask, "none")
    for tensor in (emissions, tags, mask, value, *crf.parameters()):
        tensor.data.zero_()
    for _ in range(2):
        found = torch.autograd.grad(value, emissions, torch.tensor([-1.0, 2]), retain_graph=True)
        assert_close(found[0], expected[1], rtol=0, atol=0)


def test_double_backward_is_refused():
    emissions, tags, _ = batch()
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.autograd.grad(layer()(emissions, tags), emissions, create_graph=True)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_tracing_is_refused():
    crf = layer().requires_grad_(False)
    with pytest.raises(RuntimeError, match="cannot be traced"):
        torch.jit.trace(lambda x: crf.marginals(x), batch()[0])


def test_copies_keep_parameters_and_constraints():
    crf, emissions = layer(**BIO), batch()[0]
    for other in (copy.deepcopy(crf), pickle.loads(pickle.dumps(crf))):
        assert other.nbest(emissions, 300) == crf.nbest(emissions, 300)


def test_torch_compile():
    crf, (emissions, tags, mask) = layer(), batch()

    def model(x):
        return -crf(x.tanh(), tags, mask), crf.decode(x * 2, mask), crf.marginals(x, mask) + 1

    results = [function(emissions) for function in (model, torch.compile(model, backend="eager"))]
    assert_close(*[(*result, torch.autograd.grad(result[0], emissions)) for result in results])


@pytest.mark.parametrize("device", ["lazy", "cuda", "mps"])
def test_results_come_back_on_the_device_of_the_inputs(device):
    if device == "lazy":  # a device of its own that needs no hardware
        pytest.importorskip("torch._lazy.ts_backend").init()
    elif not getattr(torch, device).is_available():
        pytest.skip(f"there is no {device} device")
    crf, inputs = layer(**BIO), (batch()[0], torch.ones(2, 5, dtype=torch.long), GAPS)
    expected = *step(crf, *inputs), crf.marginals(*inputs[::2])
    there, moved = copy.deepcopy(crf).to(device), [tensor.to(device) for tensor in inputs]
    found = *step(there, *moved), there.marginals(*moved[::2])
    assert {tensor.device.type for tensor in found} == {device}
    assert_close([tensor.cpu() for tensor in found], expected)
    assert there.decode(*moved[::2]) == crf.decode(*inputs[::2])


def test_only_the_layer_needs_pytorch():
    code = "import sys; sys.modules['torch'] = None; import pycrfpp.lattice; import pycrfpp.torch"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pycrfpp.torch needs PyTorch" in result.stderr


def test_the_examples_of_the_manual_run():
    failed, attempted = doctest.testfile("../docs/pytorch.md", verbose=False, encoding="utf-8")
    assert attempted and not failed
