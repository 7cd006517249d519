"""Train a tagger: a small pretrained encoder, a linear layer and pycrfpp's CRF layer.

    pip install ".[torch]" transformers
    python examples/transformer_tagger.py examples/recipes/train.txt examples/recipes/test.txt

Each line of a file has a word first and its label last, and an empty line ends a sentence.
"""

import argparse
from itertools import groupby
from pathlib import Path

import torch
from transformers import AutoModel, AutoTokenizer

import pycrfpp
from pycrfpp.torch import CRF

BATCH = 16


def read(path):
    """Return the words and the labels of each sentence."""
    rows = map(str.split, path.read_text(encoding="utf-8-sig").split("\n"))
    sentences = [list(group) for filled, group in groupby(rows, bool) if filled]
    return [([row[0] for row in rows], [row[-1] for row in rows]) for rows in sentences]


class Tagger(torch.nn.Module):
    def __init__(self, encoder, labels, scheme):
        super().__init__()
        self.labels = labels
        self.tokenizer = AutoTokenizer.from_pretrained(encoder)
        self.encoder = AutoModel.from_pretrained(encoder)
        self.linear = torch.nn.Linear(self.encoder.config.hidden_size, len(labels))
        self.crf = CRF(len(labels), batch_first=True, labels=labels, scheme=scheme)

    def emissions(self, sentences):
        """Return the scores of all word pieces, and a mask that is on at each word's first."""
        pieces = self.tokenizer(
            list(sentences), is_split_into_words=True, padding=True, return_tensors="pt"
        )
        mask = torch.zeros_like(pieces["input_ids"], dtype=torch.bool)
        for n, words in enumerate(sentences):
            for position, word in enumerate(words):
                if (span := pieces.word_to_tokens(n, position)) is None:
                    raise ValueError(f"the tokenizer drops the word {word!r}")
                mask[n, span.start] = True
        return self.linear(self.encoder(**pieces).last_hidden_state), mask

    def loss(self, sentences, labellings):
        emissions, mask = self.emissions(sentences)
        tags = torch.zeros_like(mask, dtype=torch.long)
        tags[mask] = torch.tensor([self.labels.index(y) for each in labellings for y in each])
        return -self.crf(emissions, tags, mask, reduction="token_mean")

    @torch.no_grad()
    def tag(self, sentences):
        best = self.crf.decode(*self.emissions(sentences))
        return [[self.labels[tag] for tag in tags] for tags in best]


def batches(data):
    return [list(zip(*data[n : n + BATCH], strict=True)) for n in range(0, len(data), BATCH)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--scheme", default="BIO")
    parser.add_argument("--epochs", type=int, default=2)
    arguments = parser.parse_args()
    train, test = read(arguments.train), read(arguments.test)
    torch.manual_seed(0)
    labels = sorted({label for _, labelling in train for label in labelling})
    tagger = Tagger(arguments.encoder, labels, arguments.scheme)
    # The layers that start from nothing need larger steps than the pretrained encoder does.
    optimizer = torch.optim.AdamW(
        [
            {"params": tagger.encoder.parameters(), "lr": 5e-5},
            {"params": [*tagger.linear.parameters(), *tagger.crf.parameters()], "lr": 1e-2},
        ]
    )
    for epoch in range(1, arguments.epochs + 1):
        tagger.train()
        losses = []
        for batch in batches([train[n] for n in torch.randperm(len(train))]):
            optimizer.zero_grad()
            loss = tagger.loss(*batch)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {sum(losses) / len(losses):.4f} a token")
    tagger.eval()
    predicted = [labelling for words, _ in batches(test) for labelling in tagger.tag(words)]
    print(pycrfpp.evaluate_labels([labelling for _, labelling in test], predicted))


if __name__ == "__main__":
    main()
