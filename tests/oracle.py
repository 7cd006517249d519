"""Read what crf_learn and crf_test print, and compare two taggers' answers."""

import re

import pytest

from tests.reference import Reference, score


def passes(log):
    """Return the figures of each `iter=` line."""
    lines = re.findall(rb"(?m)^iter=.*", log)
    return [
        {key.decode(): float(value) for key, value in re.findall(rb"(\w+)=(\S+)", line)}
        for line in lines
    ]


def feature_count(log):
    return int(re.search(rb"Number of features: +(\d+)", log)[1])


def accuracy(output):
    rows = [line.split(b"\t") for line in output.splitlines() if line]
    return sum(row[-1] == row[-2] for row in rows) / len(rows)


def assert_same_tagging(ours, theirs, model, options):
    """Allow probabilities to differ by 1e-5, and labellings only where they tie."""
    verbose = max((int(word[2:]) for word in options if word.startswith("-v")), default=0)
    headed = verbose or any(word.startswith("-n") for word in options)
    added = 1 + len(model.labels) * (verbose > 1)
    theirs = theirs.replace(b"\r", b"")
    for our_block, their_block in zip(ours.split(b"\n\n"), theirs.split(b"\n\n"), strict=True):
        if our_block == their_block:
            continue
        (text, labels, numbers, chosen), other = (
            _parts(block, headed, added, verbose) for block in (our_block, their_block)
        )
        assert text == other[0]
        assert numbers == pytest.approx(other[2], abs=1e-5)
        if labels == other[1]:
            assert chosen == pytest.approx(other[3], abs=1e-5)
        else:
            named = Reference(model)
            node, path = named.scores(text[0])
            scores = [
                score(node, path, list(map(named.labels.index, some)))
                for some in (labels, other[1])
            ]
            assert scores[0] == pytest.approx(scores[1], abs=1e-5)


def _parts(block, headed, added, verbose):
    """Return the fixed text, the labels, the probabilities, and those of the chosen labels."""
    lines = block.split(b"\n")
    *heading, probability = lines.pop(0).split(b" ") if headed else [b"1"]
    rows = [line.split(b"\t") for line in lines]
    answers = [
        [cell.rsplit(b"/", 1) if verbose else (cell, 1) for cell in row[-added:]] for row in rows
    ]
    others = [pair for answer in answers for pair in answer[1:]]
    return (
        ([row[:-added] for row in rows], heading, [name for name, _ in others]),
        [answer[0][0] for answer in answers],
        [float(probability), *(float(value) for _, value in others)],
        [float(answer[0][1]) for answer in answers],
    )
