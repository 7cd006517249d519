"""Each arrangement of a batch gives the same answers, and bad arrays get a clear error."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pycrfpp import DataError, LimitError, OptionError
from pycrfpp.lattice import Lattice, ScoreError

pytestmark = pytest.mark.filterwarnings("error")
LENGTHS = np.array([3, 0, 5, 1])
FILLED = np.arange(6) < LENGTHS[:, None]
GAPS = np.array([[0, 1, 0, 1, 1, 0], [0] * 6, [1, 1, 1, 0, 1, 1], [0, 0, 0, 0, 0, 1]], bool)
GENERATOR = np.random.default_rng(0)
NODE, PATHS = GENERATOR.normal(size=(9, 4)), GENERATOR.normal(size=(9, 4, 4))
LABELS, PATH = GENERATOR.integers(0, 4, 9), PATHS[0]


def padded(packed, mask, padding):
    array = np.full(mask.shape + packed.shape[1:], padding, packed.dtype)
    array[mask] = packed
    return array


def ragged(packed, padding=None):
    return np.split(packed, LENGTHS.cumsum()[:-1])


LAYOUTS = {
    "lengths": (lambda packed, padding: padded(packed, FILLED, padding), {"lengths": LENGTHS}),
    "gaps": (lambda packed, padding: padded(packed, GAPS, padding), {"mask": GAPS}),
    "ones": (lambda packed, padding: padded(packed, GAPS, padding), {"mask": GAPS.astype(int)}),
    "arrays": (ragged, {}),
    "lists": (lambda packed, padding: [part.tolist() for part in ragged(packed)], {}),
}


@pytest.mark.parametrize("paths_vary", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_the_packed_answers_and_ignores_its_padding(layout, paths_vary):
    arrange, keywords = LAYOUTS[layout]
    packed = Lattice(NODE, PATHS if paths_vary else PATH, lengths=LENGTHS)
    lattice = Lattice(
        arrange(NODE, np.nan), arrange(PATHS, np.nan) if paths_vary else PATH, **keywords
    )

    def same(found, expected, padding):
        for a, b in zip(found, arrange(expected, padding), strict=True):
            assert np.asarray(a).tolist() == np.asarray(b).tolist()

    assert_array_equal(lattice.lengths, LENGTHS)
    assert_array_equal(lattice.log_partition(), packed.log_partition())
    same(lattice.marginals(), packed.marginals(), 0)
    same(lattice.pair_marginals(), packed.pair_marginals(), 0)
    same(lattice.viterbi().labels, packed.viterbi().labels, -1)
    same([each.T for each in lattice.nbest(3).labels], packed.nbest(3).labels.T, -1)
    same([each.T for each in lattice.sample(2, seed=1)], packed.sample(2, seed=1).T, -1)
    same(lattice.gradient(arrange(LABELS, -100)).node, packed.gradient(LABELS).node, 0)
    assert_array_equal(lattice.score(arrange(LABELS, 99)), packed.score(LABELS))
    assert_array_equal(
        lattice.log_probability(arrange(NODE > -1, False)), packed.log_probability(NODE > -1)
    )


def test_one_sequence_has_no_batch_axis():
    one, batch = Lattice(NODE.tolist(), PATHS.tolist()), Lattice(NODE[None], PATHS[None])
    assert isinstance(one.log_partition(), float)
    assert one.log_partition() == batch.log_partition()[0]
    assert one.nbest(2).labels.tolist() == batch.nbest(2).labels[0].tolist()
    assert one.gradient(LABELS, 2).path.tolist() == (2 * batch.gradient([LABELS]).path[0]).tolist()


def misaligned(array):
    result = np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    assert array.itemsize == 1 or not result.flags.aligned
    return result


STORAGE = {
    "fortran": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 2, -1)[..., ::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "read-only": lambda array: np.broadcast_to(array, array.shape),
    "misaligned": misaligned,
    "byte-swapped": lambda array: array.astype(array.dtype.newbyteorder()),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("storage", STORAGE)
def test_the_storage_of_an_array_does_not_matter(storage, dtype):
    def answers(store):
        node, path, paths = (array.astype(dtype) for array in (NODE, PATH, PATHS))
        ends = {"start": store(node[0]), "end": store(node[1])}
        for arrange, keywords in [
            (store, {"lengths": store(LENGTHS)}),
            (lambda array: store(padded(array, GAPS, 0)), {"mask": store(GAPS)}),
            (lambda array: [store(array[:4]), store(array[4:])], {}),
        ]:
            for tables in (store(path), arrange(paths)):
                lattice = Lattice(arrange(node), tables, **ends, **keywords)
                assert lattice.dtype == dtype
                weights = store(np.arange(len(lattice.lengths)) + 1.0)
                for labels in (LABELS, NODE > -1):
                    gradient = lattice.gradient(arrange(labels), weights)
                    yield gradient.value.tolist(), gradient.start.tolist()

    assert [*answers(STORAGE[storage])] == [*answers(np.array)]


def test_precision_follows_the_node_scores():
    kinds = [Lattice(NODE.astype(kind), PATH).marginals().dtype.char for kind in "efdi"]
    assert kinds == ["f", "f", "d", "d"]
    assert Lattice(NODE, PATH, dtype="float32").marginals().dtype == np.float32


def test_a_lattice_keeps_its_own_scores_and_pickles():
    arrays = [NODE.copy(), PATHS.copy(), NODE[0].copy()]
    arrays[1][0] = np.nan  # no step leads into the first token
    lattice = Lattice(*arrays[:2], start=arrays[2])
    assert np.isnan(arrays[1][0]).all()
    before = lattice.log_partition()
    for array in arrays:
        array[:] = np.nan
    assert lattice.log_partition() == pickle.loads(pickle.dumps(lattice)).log_partition() == before


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("score", [np.nan, np.inf, 1e31, 1e300])
def test_an_invalid_score_is_refused_with_its_place(score, dtype):
    node, path = padded(NODE, GAPS, 0), PATH.copy()
    node[2, 4, 3] = path[1, 2] = score
    with pytest.raises(ScoreError, match=r"node has the score \S+ at sequence 2, token 4, \[3\]"):
        Lattice(node, PATH, mask=GAPS, dtype=dtype)
    with pytest.raises(ScoreError, match=r"path has the score \S+ at \[1, 2\]"):
        Lattice(NODE, path, dtype=dtype)
    for name in ("start", "end"):
        with pytest.raises(ScoreError, match=f"{name} has the score"):
            Lattice(NODE, PATH, **{name: path[1]}, dtype=dtype)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"node": NODE[0]}, r"node must be \[tokens, labels\]"),
        ({"node": None}, "node must hold real numbers"),
        ({"node": NODE[:, :3]}, r"node must have the shape \(9, 4\), not \(9, 3\)"),
        ({"node": [NODE, NODE[:, :3]]}, r"node\[1\] must have the shape"),
        ({"node": [[1, 2, 3, 4], [1]]}, "not a rectangular array"),
        ({"node": NODE * 1j}, "real numbers"),
        ({"node": np.ma.masked_less(NODE, 0)}, "masked array"),
        ({"node": NODE[:, :0], "path": PATH[:0, :0]}, "at least one label"),
        ({"path": PATH[0]}, r"path must be \[labels, labels\]"),
        ({"path": PATH[:3]}, "path must have the shape"),
        ({"path": PATH > 0}, "not booleans"),
        ({"path": PATHS[1:]}, "a table for every token, the first too"),
        ({"start": [1, 2]}, r"start must have the shape \(4,\)"),
        ({"lengths": [4, 4]}, "lengths add up to 8, but node has 9 tokens"),
        ({"lengths": [-1, 5, 5]}, "lengths must be from 0 to 9"),
        ({"lengths": [4.5, 4.5]}, "whole numbers"),
        ({"node": NODE[None], "lengths": [10]}, "lengths must be from 0 to 9"),
        ({"node": NODE[None], "lengths": [1, 1]}, r"lengths must have the shape \(1,\)"),
        ({"node": NODE[None], "mask": [[2] * 9]}, "mask must hold only 1"),
        ({"node": NODE[None], "mask": [[1] * 9], "lengths": [9]}, "takes the place of lengths"),
        ({"mask": [1] * 9}, "three axes"),
    ],
)
def test_bad_arrays_are_refused(change, message):
    with pytest.raises(DataError, match=message):
        Lattice(**{"node": NODE, "path": PATH, **change})


def test_bad_arguments_are_refused():
    lattice = Lattice(NODE, PATH, lengths=LENGTHS)
    for labels, message in [
        (LABELS[1:], "labels must have the shape"),
        (LABELS * 1.0, "whole numbers"),
        (NODE, "booleans shaped as the node"),
        ([0] * 8 + [4], "the label 4 at sequence 3, token 0 is not from 0 to 3"),
        ([0] * 8 + [2**32], "the label 4294967296"),
        ([-100] * 9, "the label -100"),
        ([-1] * 9, "one label for every token"),
    ]:
        with pytest.raises(DataError, match=message):
            lattice.score(labels)
    with pytest.raises(DataError, match="must have 4 sequences, not 1"):
        Lattice(ragged(NODE), PATH).score([LABELS])
    with pytest.raises(DataError, match="weights must have the shape"):
        lattice.gradient(weights=[1, 2])
    with pytest.raises(OptionError, match="n must be"):
        lattice.nbest(0)
    with pytest.raises(OptionError, match="dtype must be"):
        Lattice(NODE, PATH, dtype=np.float16)
    with pytest.raises(OptionError, match="threads must be"):
        Lattice(NODE, PATH, threads=-1)
    for ask in (lattice.nbest, lattice.sample):
        with pytest.raises(LimitError):
            ask(10**9)
