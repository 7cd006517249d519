"""Write a synthetic corpus of any size, and a template of ten feature lines for it.

    python -m bench.generate FOLDER TOKENS

Words follow Zipf's law over a million types. Most words have one label, a fifth of them take the
label of the token before, and 3% of the labels are noise. The columns are word, class and label.
"""

import argparse
from pathlib import Path

import numpy as np

WORDS = 1_000_000
CLASSES = 40
LABELS = 5
SEQUENCE_TOKENS = 20  # on average
_BATCH = 1 << 20

TEMPLATE = """\
U0:%x[-2,0]
U1:%x[-1,0]
U2:%x[0,0]
U3:%x[1,0]
U4:%x[2,0]
U5:%x[-1,0]/%x[0,0]
U6:%x[0,0]/%x[1,0]
U7:%x[0,1]
U8:%x[-1,1]/%x[0,1]
U9:%x[-1,1]/%x[0,1]/%x[1,1]
B
"""


def _lexicon(generator):
    """Return each word's row as bytes padded with zeros, and its label, or -1 if it has none."""
    labels = generator.integers(LABELS, size=WORDS)
    classes = labels + LABELS * generator.integers(CLASSES // LABELS, size=WORDS)
    classes = np.where(generator.random(WORDS) < 0.5, classes, generator.permutation(classes))
    labels[generator.random(WORDS) < 0.2] = -1
    rows = np.tile(np.frombuffer(b"....... C00 L0\n\0", np.uint8), (WORDS, 1))
    rest = np.arange(WORDS) + 26**2  # so the commonest words have three letters
    for place in range(7):
        rows[:, place] = np.where(rest > 0, ord("a") + rest % 26, 0)
        rest //= 26
    rows[:, 9], rows[:, 10] = ord("0") + classes // 10, ord("0") + classes % 10
    return rows, labels


def _batch(generator, rows, word_labels, tokens):
    words = ((WORDS + 1) ** generator.random(tokens)).astype(np.int64) - 1  # P(rank) ~ 1 / rank
    ends = generator.random(tokens) < 1 / SEQUENCE_TOKENS
    ends[-1] = True
    labels = word_labels[words]
    labels[np.roll(ends, 1) & (labels < 0)] = 0
    labels = labels[np.maximum.accumulate(np.where(labels >= 0, np.arange(tokens), 0))]
    noisy = generator.random(tokens) < 0.03
    labels[noisy] = generator.integers(LABELS, size=noisy.sum())
    text = rows[words]
    text[:, -3] += labels.astype(np.uint8)
    text[ends, -1] = ord("\n")
    return text[text != 0]


def feature_rates():
    """Return chances of firing at a token, and about how many features have each."""
    bounds = np.unique(np.geomspace(1, WORDS + 1, 300).round())
    words = np.diff(bounds)
    rates = np.diff(np.log(bounds)) / np.log(WORDS + 1) / words
    kinds = [(rates, 5 * words), (np.outer(rates, rates), 2 * np.outer(words, words))]
    kinds += [([CLASSES**-length], [CLASSES**length]) for length in (1, 2, 3)]
    return tuple(np.concatenate(column, axis=None) for column in zip(*kinds, strict=True))


def generate(folder, tokens, seed=0):
    """Write the two files, and return their paths. All seeds share one language."""
    template, corpus = Path(folder, "template"), Path(folder, f"train-{tokens}-{seed}.txt")
    template.parent.mkdir(parents=True, exist_ok=True)
    template.write_text(TEMPLATE)
    lexicon, generator = _lexicon(np.random.default_rng(0)), np.random.default_rng([1, seed])
    with corpus.open("wb") as file:
        for start in range(0, tokens, _BATCH):
            file.write(_batch(generator, *lexicon, min(_BATCH, tokens - start)))
    return template, corpus


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder")
    parser.add_argument("tokens", type=int)
    parser.add_argument("--seed", type=int, default=0)
    print(*generate(**vars(parser.parse_args())))
