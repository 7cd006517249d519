"""Measure the accuracy and speed of entities, for docs/entities.md.

    python -m bench.entities DATA [--only ablations calibration accuracy speed]

DATA has entities/conll2002_nl, entities/wnut17 and layouts/published (Universal NER English).
Only `accuracy` reads the test sets. Everything runs on one thread.
"""

import argparse
import re
import time
from functools import partial
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

import pycrfpp
from pycrfpp import Documents, Template

GROUPS = {  # the template's lines, by their names
    "counts of words": "U3[0-3]|U5[78]",
    "known labels": "U2[3-6]|U5[bc]|U[89]0",
    "runs of three shapes": "U3[4-6]",
    "long affixes and n-grams": "U3[7-9]|U40",
    "bags of neighbours": "U4[12]",
    "a neighbour with a shape": "U4[3-6]",
    "words that begin alike": "U8.",
    "the nearest capitalised words": "U9.",
    "the document": "U[589].",
}
train = partial(pycrfpp.train, threads=1)


def read(path, word=0, label=-1):
    """Return documents of sentences of (token, label). Without marks, a sentence is a document."""
    texts = re.split(r"(?m)^(?:-DOCSTART-|# newdoc).*\n", path.read_text("utf-8"))
    documents = []
    for text in texts:
        text = re.sub(r"(?m)^# \w+ = .*\n", "", text)
        blocks = ([line.split() for line in b.split("\n")] for b in re.split(r"\n\s*\n", text))
        sentences = [[(row[word], row[label]) for row in rows if row] for rows in blocks]
        documents.append([sentence for sentence in sentences if sentence])
    return [each for each in documents if each] if len(texts) > 1 else [[s] for s in documents[0]]


def as_text(document, separator="\n"):
    """Return a document as raw text and spans, with its punctuation attached to the words."""
    text, spans = "", []
    for sentence in document:
        offsets, is_quoting, is_open = [], False, True
        for word, _ in sentence:
            closes = re.fullmatch(r"[.,;:!?)]+|'s|n't", word) or (word == '"' and is_quoting)
            text += "" if is_open or closes else " "
            is_quoting ^= word == '"'
            is_open = word == "(" or (word == '"' and is_quoting)
            offsets.append((len(text), len(text) + len(word)))
            text += word
        found = pycrfpp.spans([label for _, label in sentence])
        spans += [(offsets[start][0], offsets[stop - 1][1], kind) for kind, start, stop in found]
        text += separator
    return text, spans


def corpora(data, split):
    """Return, by name, the pairs of training and held-out documents, and the lists to use."""
    dutch, wnut = data / "entities/conll2002_nl", data / "entities/wnut17"
    pairs = [[(read(each / "train.txt"), read(each / f"{split}.txt"))] for each in (dutch, wnut)]
    english = partial(read, word=1, label=2)
    dev = english(data / "layouts/published/en_ewt-ud-dev.iob2")
    halves = [(dev[::2], dev[1::2]), (dev[1::2], dev[::2])]
    if split == "test":
        halves = [(dev, english(data / "layouts/published/en_ewt-ud-test.iob2"))]
    lexicons = {path.stem: path for path in (wnut / "lexicons").iterdir()}
    lists = {"lexicons": lexicons, "clusters": wnut / "clusters.txt"}
    return {"Dutch": pairs[0], "WNUT-17": pairs[1], "English": halves}, lists


def thirds(training, dev):
    """Hold out each third of the training documents in turn, and train on the rest with `dev`."""
    cuts = [len(training) * third // 3 for third in range(4)]
    return [(training[:a] + training[b:] + dev, training[a:b]) for a, b in pairwise(cuts)]


def wrapped(document):
    """Return a document as one paragraph in lines of 72 characters, and its spans."""
    text, spans = as_text(document, " ")
    return re.sub(r"(.{1,72}) ", "\\1\n", text), spans


def f1s(template, pairs, forms=(Documents,), **options):
    counts = np.zeros((len(forms), 2))
    for training, held_out in pairs:
        model = train(template, Documents(training), **options)
        for total, form in zip(counts, forms, strict=True):
            spans = pycrfpp.evaluate(model, form(held_out), threads=1).spans
            total += 2 * spans.right, spans.predicted + spans.gold
    return [f"{100 * right / total:.1f}" for right, total in counts]


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def ablations(data):
    sets, lists = corpora(data, "dev")
    sets = {"Dutch, in thirds": thirds(*sets["Dutch"][0])} | sets
    text = str(Template.read("entities"))
    trials = {"`words`": ("words", {}), "`entities`": ("entities", {})}
    trials["without softmax-margin"] = "entities", {"softmax_margin": 0}
    for name, lines in GROUPS.items():
        trials[f"without {name}"] = Template(re.sub(rf"(?m)^({lines}):.*\n", "", text)), {}
    row("Dev F1", *sets)
    for name, (template, options) in trials.items():
        row(name, *(f1s(template, pairs, **options)[0] for pairs in sets.values()))
    for names in (["lexicons"], ["clusters"], list(lists)):
        options, english = {name: lists[name] for name in names}, list(sets.values())[2:]
        scores = [f1s("entities", pairs, **options)[0] for pairs in english]
        row(f"with {' and '.join(names)}", "", "", *scores)


def calibration(data):
    row("Dev set", "mean probability", "precision")
    for name, [(training, held_out), *_] in corpora(data, "dev")[0].items():
        model, found = train("entities", Documents(training)), []
        for text, spans in map(as_text, held_out):
            found += [(e.probability, e[1:4] in spans) for e in model.entities(text)]
        row(name, *(f"{mean:.1%}" for mean in np.mean(found, axis=0)))


def accuracy(data):
    sets, lists = corpora(data, "test")
    forms = [Documents, lambda documents: list(chain(*documents))]
    forms += [lambda documents, end=end: [as_text(d, end) for d in documents] for end in "\n "]
    forms += [lambda documents: list(map(wrapped, documents))]
    row(
        "Test F1", "`words`", "`entities`", "sentences alone", "raw text", "no line ends", "wrapped"
    )
    for name, pairs in sets.items():
        row(name, *f1s("words", pairs), *f1s("entities", pairs, forms))
    row("WNUT-17 with its lists", "", *f1s("entities", sets["WNUT-17"], forms, **lists))
    row("Dutch, trained without marks", "", *f1s("entities", unmarked(sets["Dutch"]), forms))


def unmarked(pairs):
    return [([[each] for each in chain(*training)], held_out) for training, held_out in pairs]


def fastest(work, rounds):
    times = []
    for _ in range(rounds):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return min(times), result


def speed(data):
    folder = data / "entities/conll2002_nl"
    documents = read(folder / "dev.txt")
    texts = [as_text(document)[0] for document in documents]
    sentences = [[word for word, _ in sentence] for sentence in chain(*documents)]
    tokens = sum(map(len, sentences))
    row(
        "Template",
        "train, s",
        "first tag_many",
        "tag_many",
        "tag",
        "entities_many",
        "entities",
        "one long text",
    )
    for template in ("words", "entities"):
        seconds, model = fastest(partial(train, template, folder / "train.txt"), 2)
        works = (
            partial(model.tag_many, sentences, threads=1),
            lambda model=model: list(map(model.tag, sentences)),
            partial(model.entities_many, texts, threads=1),
            lambda model=model: list(map(model.entities, texts)),
        )
        model.tag(["It"])  # builds the model's tables; the first pass then meets every word anew
        times = [fastest(works[0], 1)[0], *(fastest(work, 5)[0] for work in works)]
        times.append(fastest(partial(model.entities, "".join(texts) * 20), 1)[0] / 20)
        row(f"`{template}`", f"{seconds:.2f}", *(f"{1e9 * t / tokens:.0f} ns" for t in times))


def main():
    sections = {
        "ablations": ablations,
        "calibration": calibration,
        "accuracy": accuracy,
        "speed": speed,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    arguments = parser.parse_args()
    for name in arguments.only:
        sections[name](arguments.data)


if __name__ == "__main__":
    main()
