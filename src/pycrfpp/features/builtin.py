"""Templates for data that has only a token and its label.

A model stores its template's lines, not this name, so improving these harms no saved model.
"""

_WORDS = """
U00:bias
U01:%x[0,0]
U02:%lower[0,0]
U03:%lower[-2,0]
U04:%lower[-1,0]
U05:%lower[1,0]
U06:%lower[2,0]
U07:%lower[-1,0]/%lower[0,0]
U08:%lower[0,0]/%lower[1,0]
U09:%Prefix[0,0,1]
U10:%Prefix[0,0,2]
U11:%Prefix[0,0,3]
U12:%Prefix[0,0,4]
U13:%Suffix[0,0,1]
U14:%Suffix[0,0,2]
U15:%Suffix[0,0,3]
U16:%Suffix[0,0,4]
U17:%Suffix[-1,0,2]
U18:%Suffix[1,0,2]
U19:%shape[0,0,4]
U20:%type[0,0]
U21:%shape[-1,0]/%shape[0,0]
U22:%shape[0,0]/%shape[1,0]
B
"""

_CHARACTERS = """
U00:%x[-2,0]
U01:%x[-1,0]
U02:%x[0,0]
U03:%x[1,0]
U04:%x[2,0]
U05:%x[-2,0]/%x[-1,0]
U06:%x[-1,0]/%x[0,0]
U07:%x[0,0]/%x[1,0]
U08:%x[1,0]/%x[2,0]
U09:%x[-1,0]/%x[1,0]
U10:%type[-1,0]/%type[0,0]/%type[1,0]
B
"""

BUILT_IN = {"words": _WORDS, "characters": _CHARACTERS}
