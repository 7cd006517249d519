"""Call every method of whichever CRFPP module this Python has, and print the answers as JSON."""

import json
import sys
from itertools import product

import CRFPP


def results(tagger):
    tokens, labels = range(tagger.size()), range(tagger.ysize())
    answers = {"Z": tagger.Z(), "prob": tagger.prob(), "empty": tagger.empty()}
    calls = {
        "y y2 result answer prob": product(tokens),
        "x": product(tokens, range(3)),
        "yname": product(labels),
        "prob alpha beta best_cost emission_cost penalty": product(tokens, labels),
        "next_transition_cost": product(tokens[:-1], labels, labels),
        "prev_transition_cost": product(tokens[1:], labels, labels),
    }
    for names, arguments in calls.items():
        for some, name in product(arguments, names.split()):
            answers[f"{name}{some}"] = getattr(tagger, name)(*some)
    return answers


def settings(tagger):
    names = ("size", "xsize", "ysize", "dsize", "vlevel", "nbest", "cost_factor", "what")
    return {name: getattr(tagger, name)() for name in names}


def probe(path, rows):
    model = CRFPP.Model(f"-m {path} -v1 -n1 -c 0.5")
    yield {"version": CRFPP.VERSION, "template": model.getTemplate(), "what": model.what()}
    own = CRFPP.Tagger(f"-m {path} -v 3 -n2")
    for tagger in (own, model.createTagger()):
        yield {row: tagger.add(row) for row in rows} | {"parse": tagger.parse()}
        yield settings(tagger) | results(tagger)
        for _ in range(7):
            yield {"next": tagger.next()} | results(tagger)
    own.set_cost_factor(2)
    own.set_cost_factor(-1)
    own.set_vlevel(1)
    own.set_nbest(3)
    own.set_penalty(1, own.y(1), -4.5)
    yield {"parse": own.parse()} | settings(own) | results(own)
    yield {"clear": own.clear(), "set_model": own.set_model(model)} | settings(own)
    yield {"blank": own.add(""), "short": own.parse("one"), "empty": own.empty()}
    yield {"text": CRFPP.Tagger(f"-m {path}").parse("\n".join(map(str.strip, rows)))}


if __name__ == "__main__":
    print(json.dumps(list(probe(sys.argv[1], sys.argv[2:]))))
