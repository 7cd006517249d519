"""Every size limit. docs/limits.md says what each applies to, and a test keeps the two equal."""

from pycrfpp.errors import LimitError

LABELS = 10_000
TEMPLATE_BYTES = 1 << 20
TEMPLATE_REACH = 1_000  # rows between a token and a cell that its template reads
TEMPLATE_LINES = 10_000  # each costs 8 bytes for every token of a batch
PATTERN_ITEMS = 63  # characters and classes in a regular expression: a bit each in one word
LEXICONS = 1_000
LINE_BYTES = 64 << 20
SEQUENCE_BYTES = 1 << 30
SEQUENCE_TOKENS = 20_000_000
LATTICE_BYTES = 16 << 30  # the workspace for one sequence
RANKS = 100_000
RANKED_TOKENS = 100_000_000  # n-best size times sequence length
ROWS = 2**31 - 1  # rows of the weight matrix: node features, plus edge features times labels
COST_FACTOR = 1e3
VALUE = 1e12  # of a feature
WEIGHT = 1e15  # no sum of weights times values can then overflow a float32
SCORE = 1e30  # given to `lattice`: the few that one step adds up cannot overflow a float32


def check(count: float, limit: float, what: str) -> None:
    if count > limit:
        raise LimitError(f"{what}: {count:,} is over the limit of {limit:,}")
