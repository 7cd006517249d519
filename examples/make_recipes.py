"""Write the synthetic corpus in recipes/. The seed is fixed, so each run writes the same files."""

import json
import random
from pathlib import Path

SIZES = {"train": 600, "dev": 150, "test": 150}

# Each list runs from common to rare, so the test set has words that training never saw.
# Some words have two roles ("cloves", "ground", "whole", "slices"), and only context tells which.
AMOUNTS = "1|2|1/2|3|4|1/4|1 1/2|6|3/4|2 to 3|8|one|12|2 1/4|two|1/3|250|half a|1.5|400|3 or 4"
UNITS = (
    "cup|tablespoons|teaspoon|cups|tbsp|tsp|ounces|pound|cloves|g|slices|sprigs|pinch|can|ml|"
    "sticks|bunch|fluid ounces|heads|handful|stalks|leaves|quarts|dash|heaped tablespoons|jar"
)
NAMES = (
    "olive oil|salt|garlic|butter|sugar|flour|black pepper|onion|eggs|lemon juice|water|"
    "whole milk|parsley|tomatoes|ground cumin|cloves|chicken stock|carrots|heavy cream|ginger|"
    "bay leaves|brown sugar|thyme|soy sauce|red wine vinegar|ground beef|cinnamon sticks|basil|"
    "Parmesan cheese|baking powder|shallots|honey|potatoes|Dijon mustard|celery|walnuts|bacon|"
    "vanilla extract|rice|lime juice|mushrooms|sesame oil|smoked paprika|spinach|white wine|"
    "cream of tartar|chickpeas|dried apricots|whole wheat flour|leeks|maple syrup|almonds|"
    "coconut milk|sour cream|green beans|fish sauce|rolled oats|Greek yogurt|capers|red lentils|"
    "pine nuts|orange zest|fennel seeds|goat cheese|anchovy fillets|sweet potatoes|mint leaves|"
    "bread crumbs|cider vinegar|egg yolks|dark chocolate|rosemary|pork shoulder|saffron|tahini|"
    "half and half|hearts of palm|crushed tomatoes|pearl barley|miso paste|star anise|radishes|"
    "buttermilk|pomegranate seeds|swiss chard|cornmeal|tofu|black beans|rice noodles|figs|dill"
)
STATES = (
    "chopped|minced|sliced|grated|diced|peeled|melted|crushed|ground|toasted|drained|softened|"
    "dried|shredded|halved|beaten|rinsed|cubed|trimmed|sifted|smoked|quartered|pitted|mashed"
)
MANNERS = "finely|thinly|freshly|coarsely|roughly|lightly"
CUTS = "cut into slices|left whole|cut into 1 inch pieces|leaves only|torn into strips"
REMARKS = (
    "to taste|( optional )|for serving|, divided|, plus more for the pan|at room temperature|"
    ", or more as needed|( see note )|, if you have it|for garnish|( about 2 handfuls )"
)
SIZE_WORDS = "large|small|medium|good|ripe|cold"


def ingredient_line(generator):
    """Return the (token, label) pairs of one line."""

    def chance(probability):
        return generator.random() < probability

    def pick(choices):
        phrases = choices.split("|")
        weights = [1 / (rank + 2) ** 1.3 for rank in range(len(phrases))]
        return generator.choices(phrases, weights)[0]

    def add(phrase, kind=None):
        for position, token in enumerate(phrase.split()):
            rows.append((token, f"{'I' if position else 'B'}-{kind}" if kind else "O"))

    def preparation():
        return f"{pick(MANNERS)} {pick(STATES)}" if chance(0.35) else pick(STATES)

    rows = []
    if chance(0.88):
        add(pick(AMOUNTS), "AMOUNT")
        if chance(0.7):
            add(pick(UNITS), "UNIT")
            add("of" if chance(0.15) else "")
        elif chance(0.4):
            add(pick(SIZE_WORDS))
    if chance(0.22):
        add(preparation(), "PREP")
    add(pick(NAMES), "NAME")
    if chance(0.08):
        add(pick("or|and"))
        add(pick(NAMES), "NAME")
    if chance(0.33):
        add(",")
        add(pick(CUTS) if chance(0.15) else preparation(), "PREP")
    if chance(0.2):
        add(pick(REMARKS))
    return rows


def as_example(text):
    """Return a line of JSON with the raw text of some rows, and its spans."""
    raw, spans = "", []
    for token, label in (row.split("\t") for row in text.strip().split("\n")):
        raw += " " * bool(raw and token not in ",)" and not raw.endswith("("))
        if label.startswith("B-"):
            spans.append({"start": len(raw), "end": None, "label": label[2:]})
        raw += token
        if label != "O":
            spans[-1]["end"] = len(raw)
    return json.dumps({"text": raw, "spans": spans}, ensure_ascii=False) + "\n"


def main():
    generator, seen = random.Random(0), set()
    for name, size in SIZES.items():
        lines = []
        while len(lines) < size:
            text = "".join(f"{token}\t{label}\n" for token, label in ingredient_line(generator))
            if text not in seen:
                seen.add(text)
                lines.append(text + "\n")
        path = Path(__file__).parent / "recipes" / name
        path.with_suffix(".txt").write_bytes("".join(lines).encode())
        path.with_suffix(".jsonl").write_bytes("".join(map(as_example, lines)).encode())


if __name__ == "__main__":
    main()
