"""Made-up news, as raw text with spans and as columns, for the tests of entities."""

import random

from pycrfpp.text.annotations import example_of, labelled_table
from pycrfpp.text.tokenizer import Tokenizer

_SENTENCES = {
    "PER": ("The minister {} spoke today.", "We asked coach {} about it."),
    "LOC": ("They flew to {} at dawn.", "It rained in {} again."),
}
UNCLEAR = "People mention {} often."  # only the rest of the document can tell the type


def make_examples(count=80, seed=0):
    """Return pairs (text, spans). Names are random letters, so only their context tells a type."""
    generator, examples = random.Random(seed), []
    for _ in range(count):
        text, spans = "", []
        for _ in range(generator.randint(1, 2)):
            kind = generator.choice(sorted(_SENTENCES))
            words = ["".join(generator.choices("bdklmnaeiouéü", k=6)).title() for _ in range(2)]
            name = " ".join(words[: generator.randint(1, 2)])
            for sentence in (generator.choice(_SENTENCES[kind]), UNCLEAR):
                start = len(text) + sentence.index("{")
                spans.append((start, start + len(name), kind))
                text += sentence.format(name) + " "
        examples.append((text.strip(), spans))
    return examples


def as_documents(examples):
    """Return documents, which are lists of sentences, which are lists of [token, label]."""
    documents = []
    for example in examples:
        table, _ = labelled_table([example_of(example, "")], Tokenizer(), None)
        rows = [[cell.decode() for cell in table.row(token)] for token in range(table.tokens)]
        documents.append(table.split(rows))
    return documents


def as_columns(documents, mark="-DOCSTART- O\n\n"):
    return "".join(
        mark + "".join("".join(" ".join(row) + "\n" for row in rows) + "\n" for rows in document)
        for document in documents
    )
