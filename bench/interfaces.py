"""Every feature through every interface, on a tiny input and a large one, beside a peer.

The tiny input is a corpus's first sequences. The large one is all of train.txt for training, and
test.txt repeated to a million tokens for commands that tag.
"""

import csv
import gzip
import io
import json
import re
import shlex
import sys
from collections import Counter
from pathlib import Path

from bench.measure import OURS, Run, cost, measure, module, ratio, run_once

TINY_SEQUENCES = 20
LARGE_TOKENS = 1_000_000

PREPARATIONS = [
    "crf_learn -t template train.txt model",
    "pycrfpp convert model model.crf",
    "crf_test -m model -o tagged.txt input.txt",
    "pycrfpp train --conllu xpos words train.conllu words.crf",
    "pycrfpp convert --format wapiti model.crf model.wapiti",
    "pycrfpp train entities spans.txt entities.crf",
    "pycrfpp train --layout segmented characters train.lines characters.crf",
]
LEARN = "crf_learn template train.txt out"
CONVERT = "crf_learn -C model.txt out"
TEST = "crf_test -m model input.txt"
# Each command runs in a folder that `_prepare` made. `crf_learn` and `crf_test` are also CRF++'s.
# After a `pycrfpp` command stands the one that does that job in CRF++, if it has one.
COMMANDS = [
    LEARN,
    "crf_learn -f 3 -t template train.txt out",
    "crf_learn -a CRF-L1 template train.txt out",
    "crf_learn -a MIRA -m 3 template train.txt out",
    CONVERT,
    TEST,
    "crf_test -v2 -m model input.txt",
    "crf_test -n10 -m model input.txt",
    ("pycrfpp train template train.txt out", LEARN),
    ("pycrfpp train template train.txt.gz out", LEARN),
    ("pycrfpp train --delimiter comma template train.csv out", LEARN),
    ("pycrfpp train --solver lbfgs template train.txt out", LEARN),
    ("pycrfpp train --scratch . template train.txt out", LEARN),
    ("pycrfpp train --checkpoint kept --checkpoint-seconds 0 template train.txt out", LEARN),
    "pycrfpp train words train.txt out",
    "pycrfpp train --conllu xpos words train.conllu out",
    "pycrfpp train --sparse template train.txt out",
    "pycrfpp train -a perceptron template train.txt out",
    "pycrfpp train -a pa template train.txt out",
    "pycrfpp train -a arow template train.txt out",
    "pycrfpp train --megabytes 0.5 words train.txt out",
    "pycrfpp train --label-parts characters words train.txt out",
    "pycrfpp train entities spans.txt out",
    "pycrfpp train --layout spans entities spans.jsonl out",
    "pycrfpp train --layout segmented characters train.lines out",
    "pycrfpp train --unknown ? template partial.txt out",
    "pycrfpp train --weights weights.txt template train.txt out",
    "pycrfpp train --dev test.txt --patience 3 template train.txt out",
    "pycrfpp train --warm-start model.crf template train.txt test.txt out",
    "pycrfpp tune -q --dev test.txt template train.txt",
    ("pycrfpp tag -m model.crf input.txt", TEST),
    ("pycrfpp tag --delimiter comma -m model.crf input.csv", TEST),
    "pycrfpp tag -m words.crf --delimiter space input.txt",
    "pycrfpp tag -m words.crf --conllu xpos input.conllu",
    ("pycrfpp tag -m model.wapiti input.txt", TEST),
    "pycrfpp segment -m characters.crf input.joined",
    "pycrfpp segment --offsets -m characters.crf input.joined",
    "pycrfpp entities --lines -m entities.crf input.lines",
    "pycrfpp entities --html out.html -m entities.crf test.lines",
    "pycrfpp eval --layout spans --html out.html -m entities.crf spans.jsonl",
    "pycrfpp tag --by marginal -m model.crf input.txt",
    "pycrfpp tag --pinned -m model.crf tagged.txt",
    ("pycrfpp eval -m model.crf input.txt", TEST),
    "pycrfpp eval tagged.txt",
    "pycrfpp eval --plot out.png tagged.txt",
    "pycrfpp explain -m model.crf test.txt",
    "pycrfpp inspect model.crf",
    "pycrfpp inspect --plot-transitions out.png --plot-learning curve.png words.crf",
    "pycrfpp constrain --forbid-end LABEL model.crf out",
    "pycrfpp prune model.crf out",
    "pycrfpp convert --format crfpp model.crf out",
    ("pycrfpp convert --format crfpp model.txt out", CONVERT),
    "pycrfpp convert --format wapiti model.crf out",
    "pycrfpp merge model.crf model /dev/null",
]


def _as_csv(text):
    out = io.StringIO()
    csv.writer(out).writerows(map(str.split, text.decode("latin-1").split("\n")))
    return out.getvalue().encode("latin-1")


def _as_conllu(text):
    lines = []
    for number, sequence in enumerate(text.strip().split(b"\n\n"), 1):
        lines.append(b"# sent_id = %d\n" % number)
        for position, row in enumerate(map(bytes.split, sequence.splitlines()), 1):
            lines.append(b"%d\t%s\t_\t_\t%s\t_\t_\t_\t_\t_\n" % (position, row[0], row[-1]))
        lines.append(b"\n")
    return b"".join(lines)


def _sequences(text):
    groups = text.decode(errors="replace").strip().split("\n\n")
    return [[line.split() for line in group.split("\n")] for group in groups]


def _raw_files(files):
    """Make raw text, and spans: each token with the second or third commonest label is one."""
    made = {}
    for name in ("test", "input", "train"):
        sequences = _sequences(files[f"{name}.txt"])
        made[f"{name}.lines"] = "".join(" ".join(row[0] for row in s) + "\n" for s in sequences)
    made["input.joined"] = made["input.lines"].replace(" ", "")
    kinds = dict(Counter(row[-1] for rows in sequences for row in rows).most_common(3)[1:])
    columns, records = [], []
    for rows in sequences:
        spans, start = [], 0
        for word, *_, label in rows:
            columns.append(f"{word} B-{label}\n" if label in kinds else f"{word} O\n")
            spans += [{"start": start, "end": start + len(word), "label": label}] * (label in kinds)
            start += len(word) + 1
        columns.append("\n")
        records.append(json.dumps({"text": " ".join(row[0] for row in rows), "spans": spans}))
    made |= {"spans.txt": "".join(columns), "spans.jsonl": "\n".join(records) + "\n"}
    return {name: text.encode() for name, text in made.items()}


def _prepare(session, corpus, size):
    """Write the inputs of one size, and models of them in each format. Return their folder."""
    folder = (session.folder / f"{corpus.name}.{size}").resolve()
    folder.mkdir(exist_ok=True)
    files = {"template": (corpus / "template").read_bytes()}
    for name in ("train.txt", "test.txt"):
        sequences = re.split(rb"\n\s*\n", session.plain(corpus, name).read_bytes().strip())
        files[name] = b"\n\n".join(sequences[: TINY_SEQUENCES if size == "tiny" else None])
        files[name] += b"\n\n"
    tokens = len(files["test.txt"].replace(b"\n\n", b"\n").splitlines())
    files["input.txt"] = files["test.txt"] * (1 if size == "tiny" else round(LARGE_TOKENS / tokens))
    files["partial.txt"] = re.sub(rb"\S+\n(.+\n)", rb"?\n\1", files["train.txt"])
    files["train.txt.gz"] = gzip.compress(files["train.txt"])
    files["weights.txt"] = b"".join(
        b"%d\n" % (1 + n % 3) for n in range(files["train.txt"].count(b"\n\n"))
    )
    for name in ("train", "input"):
        files[f"{name}.csv"] = _as_csv(files[f"{name}.txt"])
        files[f"{name}.conllu"] = _as_conllu(files[f"{name}.txt"])
    for name, data in (files | _raw_files(files)).items():
        (folder / name).write_bytes(data)
    for line in PREPARATIONS:
        program, *words = shlex.split(line)
        run_once([OURS / program, *words], folder=folder)
    return folder


def _commands(session, folder):
    """Yield each command, its peer's name, the peer's run and ours."""
    label = (folder / "train.txt").read_text().partition("\n")[0].split()[-1]
    settings, peers = {"keep_output": False, "folder": folder}, {}
    for number, entry in enumerate(COMMANDS):
        line, rival = entry if isinstance(entry, tuple) else (entry, entry)
        program, *words = [label if word == "LABEL" else word for word in shlex.split(line)]
        if program != "pycrfpp":
            command = [session.oracle / program, *words]
            peers[line] = session.peer(f"{folder.name}.{number}", command, **settings)
        (folder / "out").unlink(missing_ok=True)
        yield line, "CRF++", peers.get(rival), measure([OURS / program, *words], **settings)


def _calls(session, folder):
    """The same for calls from Python, which a client times inside its process."""
    binding = Path(__file__).with_name("binding_client.py"), folder / "model", folder / "test.txt"
    clients = {
        "CRF++": ([session.oracle / "python", *binding], [sys.executable, *binding]),
        "CRFsuite": [module("call_client", tool, folder) for tool in ("crfsuite", "pycrfpp")],
    }
    for name, (their_command, our_command) in clients.items():
        run = session.peer(f"{folder.name}.{name}", their_command, limit=None, once=True)
        theirs = run.timings()
        for call, seconds in run_once(our_command).timings().items():
            peer = Run(theirs[call], 0, []) if call in theirs else None
            yield call, name, peer, Run(seconds, 0, [])


def interfaces(session, corpora):
    """Each feature through each interface; each pair is the peer / pycrfpp"""
    yield "Corpus", "Work", "Peer", "Tiny", "Faster", "Large", "Faster"
    for corpus in corpora:
        folders = [_prepare(session, corpus, size) for size in ("tiny", "large")]
        for part in (_commands, _calls):
            for sizes in zip(*(part(session, folder) for folder in folders), strict=True):
                work, name, peer, _ = sizes[0]
                row = [corpus.name, f"`{work}`", name if peer else ""]
                for *_, peer, ours in sizes:
                    row.append(f"{cost(peer)} / {cost(ours)}" if peer else cost(ours))
                    row.append(ratio(peer, ours) if peer else "")
                yield row
