"""Run one target. An input that ends in a new way is kept, and mutated further."""

import random
import traceback
import warnings

import pycrfpp
from fuzz.mutation import mutate
from fuzz.targets import TARGETS


def outcomes(name, folder, seed):
    """For each new input without end, yield it and the exception that it raised, or None.

    The input is first written to `folder`/input, where it stays if the process dies.
    """
    make_seeds, use = TARGETS[name]
    generator, endings = random.Random(seed), set()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pycrfpp.Notice)
        warnings.simplefilter("error", RuntimeWarning)
        seeds = make_seeds(folder)
        for data in seeds:
            use(data, folder)
        accepted, refused = list(seeds), list(seeds)
        while True:
            pool = generator.choice([seeds, accepted, accepted, refused])
            data = mutate(generator.choice(pool), seeds, generator)
            (folder / "input").write_bytes(data)
            try:
                use(data, folder)
            except Exception as error:
                if ending(error) not in endings:
                    endings.add(ending(error))
                    refused.append(data)
                yield data, error
            else:
                accepted = [*accepted[-200:], data]
                yield data, None


def ending(error):
    """Tell exceptions apart by their type and by where they, or their causes, were raised."""
    frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
    cause = error.__context__ and error.__context__.__traceback__ and ending(error.__context__)
    return type(error), frame.f_code.co_filename, line, cause
