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

# docs/entities.md says what each group of lines gains.
_ENTITIES = f"""#!entities{_WORDS}\
# How often training saw the word in lower case
U30:%seen[0,0]/%shape[0,0]
U31:%capital[0,0]%seen[0,0]/%shape[-1,0]
U32:%capital[0,0]%seen[-1,0]/%shape[-1,0]
U33:%capital[0,0]%seen[1,0]/%shape[1,0]
# What the word and its neighbours were labelled in training
U23:%known[0,0]/%shape[0,0]
U24:%capital[0,0]%known[0,0]
U25:%capital[0,0]%known[-1,0]/%shape[-1,0]
U26:%capital[0,0]%known[1,0]/%shape[1,0]
# Runs of three shapes
U34:%shape[-2,0]/%shape[-1,0]/%shape[0,0]
U35:%shape[-1,0]/%shape[0,0]/%shape[1,0]
U36:%shape[0,0]/%shape[1,0]/%shape[2,0]
# The parts of a capitalised word
U37:%capital[0,0]%Prefix[0,0,5]
U38:%capital[0,0]%Suffix[0,0,5]
U39:%capital[0,0]%Suffix[0,0,6]
U40:%capital[0,0]%ngram[0,0,3]
U40:%capital[0,0]%ngram[0,0,4]
# The words before it, and those after it. Lines with the same name share their weights.
U41:%capital[0,0]%lower[-4,0]
U41:%capital[0,0]%lower[-3,0]
U41:%capital[0,0]%lower[-2,0]
U41:%capital[0,0]%lower[-1,0]
U42:%capital[0,0]%lower[1,0]
U42:%capital[0,0]%lower[2,0]
U42:%capital[0,0]%lower[3,0]
U42:%capital[0,0]%lower[4,0]
# A neighbour with a shape
U43:%capital[0,0]%lower[-1,0]/%shape[0,0]
U44:%capital[0,0]%lower[1,0]/%shape[0,0]
U45:%capital[0,0]%lower[-1,0]/%shape[1,0]
U46:%capital[0,0]%shape[-1,0]/%lower[1,0]
# The same word elsewhere in the document
U50:%elsewhere[0,0]%shape[-1,0]/%shape[0,0]
U51:%elsewhere[0,0]%capital[0,0]%shape[-1,0]/%shape[1,0]
U52:%elsewhere[0,0]%capital[0,0]%lower[-1,0]
U53:%elsewhere[0,0]%capital[0,0]%lower[1,0]
U54:%elsewhere[0,0]%capital[0,0]%lower[-3,0]
U54:%elsewhere[0,0]%capital[0,0]%lower[-2,0]
U54:%elsewhere[0,0]%capital[0,0]%lower[-1,0]
U55:%elsewhere[0,0]%capital[0,0]%lower[1,0]
U55:%elsewhere[0,0]%capital[0,0]%lower[2,0]
U55:%elsewhere[0,0]%capital[0,0]%lower[3,0]
U56:%elsewhere[0,0]%shape[0,0,4]
U57:%elsewhere[0,0]%capital[0,0]%seen[-1,0]/%shape[-1,0]
U58:%elsewhere[0,0]%capital[0,0]%seen[1,0]/%shape[1,0]
U59:%elsewhere[0,0]%capital[0,0]%shape[-2,0]/%lower[-1,0]
U5a:%elsewhere[0,0]%capital[0,0]%lower[1,0]/%shape[2,0]
U5b:%elsewhere[0,0]%capital[0,0]%known[-1,0]/%shape[-1,0]
U5c:%elsewhere[0,0]%capital[0,0]%known[1,0]/%shape[1,0]
# Words that begin alike elsewhere in the document, such as a name's inflected forms
U80:%elsewhere[0,0,4]%capital[0,0]%known[0,0]
U81:%elsewhere[0,0,4]%capital[0,0]%lower[-1,0]
U82:%elsewhere[0,0,4]%capital[0,0]%lower[1,0]
U83:%elsewhere[0,0,4]%capital[0,0]%shape[-1,0]/%shape[0,0]
# The nearest other capitalised words, which show a list of teams, say, from one of people
U90:%elsewhere[0,0,0]%capital[0,0]%known[0,0]
U91:%elsewhere[0,0,0]%capital[0,0]%shape[-1,0]/%shape[0,0]/%shape[1,0]
# Lexicons and clusters, if any are given
U60:%lexicon[0,0]
U61:%lexicon[0,0]/%shape[0,0]
U70:%cluster[0,0,4]
U71:%cluster[0,0,6]
U72:%cluster[0,0,8]
U73:%cluster[0,0,10]
U74:%cluster[0,0,12]
U75:%cluster[0,0,14]
U76:%cluster[0,0,16]
U77:%cluster[0,0,20]
U78:%cluster[-1,0,6]
U79:%cluster[-1,0,10]
U7a:%cluster[1,0,6]
U7b:%cluster[1,0,10]
U7c:%cluster[-1,0,6]/%shape[0,0]
U7d:%cluster[-1,0,10]/%shape[0,0]
U7e:%cluster[1,0,6]/%shape[0,0]
U7f:%cluster[1,0,10]/%shape[0,0]
"""

BUILT_IN = {"words": _WORDS, "characters": _CHARACTERS, "entities": _ENTITIES}
