"""Time pycrfpp.torch.CRF against pytorch-crf, side by side on one thread.

python -m bench.pytorch [--batches 8 64] [--tokens 20 200] [--labels 5 50]
"""

import argparse
import time
from functools import partial
from itertools import product

import torch
import torchcrf

from pycrfpp.torch import CRF

TARGET = 10  # times the speed of pytorch-crf
ROUNDS = 3  # the two layers take turns, so that a change in the machine's speed affects both
ROUND_SECONDS = 0.01


def train(layer, emissions, tags, mask):
    emissions.grad = None
    layer.zero_grad()
    (-layer(emissions, tags, mask)).backward()


def decode(layer, emissions, tags, mask):
    with torch.no_grad():
        return layer.decode(emissions, mask)


def timed(call):
    """Return the times of one call or more, which together take about ROUND_SECONDS."""
    times = []
    while sum(times) < ROUND_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times


def compare(batch, tokens, labels, arguments):
    """Return the median seconds of the peer and of ours, for a training step and for decoding."""
    batch_first = not arguments.time_first
    peer, ours = torchcrf.CRF(labels, batch_first), CRF(labels, batch_first)
    if arguments.bio:
        names = ["O", *(f"{'BI'[n % 2]}-T{n // 2}" for n in range(labels - 1))]
        ours = CRF(labels, batch_first, labels=names, scheme="BIO")
    ours.load_state_dict(peer.state_dict())
    lengths = torch.randint(tokens if arguments.full else tokens // 2, tokens + 1, (batch, 1))
    lengths[0] = tokens
    inputs = [
        torch.randn(batch, tokens, labels) * arguments.spread,
        torch.randint(2 if arguments.bio else labels, (batch, tokens)),  # O and B go anywhere
        torch.arange(tokens) < lengths,
    ]
    if not batch_first:
        inputs = [tensor.transpose(0, 1).contiguous() for tensor in inputs]
    inputs[0].requires_grad_()
    if not arguments.bio:
        torch.testing.assert_close(ours(*inputs), peer(*inputs), rtol=1e-4, atol=0)
    results = []
    for job in (train, decode):
        times = {peer: [], ours: []}
        for _, layer in product(range(ROUNDS), times):
            times[layer] += timed(partial(job, layer, *inputs))
        results.append([sorted(each)[len(each) // 2] for each in times.values()])
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, nargs="+", default=[8, 16, 32, 64])
    parser.add_argument("--tokens", type=int, nargs="+", default=[20, 50, 100, 200])
    parser.add_argument("--labels", type=int, nargs="+", default=[5, 9, 20, 50])
    parser.add_argument("--full", action="store_true", help="no sequence has padding")
    parser.add_argument("--time-first", action="store_true", help="batch_first=False")
    parser.add_argument("--bio", action="store_true", help="constrain our layer, but not the peer")
    parser.add_argument("--spread", type=float, default=1, help="the emissions' standard deviation")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    print("| Batch | Tokens | Labels | Training step, ms | Faster | Decoding, ms | Faster |")
    print("|---" * 7 + "|")
    ratios = {}
    for size in product(arguments.batches, arguments.tokens, arguments.labels):
        results = compare(*size, arguments)
        cells = [f"{a * 1e3:.2f} to {b * 1e3:.3f} | {a / b:.1f}x" for a, b in results]
        print("|", " | ".join(map(str, [*size, *cells])), "|", flush=True)
        ratios[size] = [a / b for a, b in results]
    for column, name in enumerate(["Training step", "Decoding"]):
        found = sorted(each[column] for each in ratios.values())
        short = [size for size, each in ratios.items() if each[column] < TARGET]
        print(
            f"{name}: {found[0]:.1f}x to {found[-1]:.1f}x, median {found[len(found) // 2]:.1f}x. "
            f"Below {TARGET}x: {', '.join(map(str, short)) or 'none'}"
        )


if __name__ == "__main__":
    main()
