"""The made-up language of `search`. A word is its rank in six digits, spelt in letters.

A rank is drawn as VOCABULARY ** random(), so a word is as rare as its rank is high, as in a real language.
"""

VOCABULARY = 50_000
LETTERS = "abcdefghij"
