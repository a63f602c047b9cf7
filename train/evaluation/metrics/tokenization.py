"""NLTK 3.8's sentence and word tokenization, on which the published RoViST scores depend.

NLTK's trained Punkt model is a separate download, so a list of abbreviations replaces it.
"""

import re

from nltk.tokenize import NLTKWordTokenizer
from nltk.tokenize.punkt import PunktParameters, PunktSentenceTokenizer

# Punkt was trained on news text, where "Ill.", "OK." and "Wash." are US states.
_ABBREVIATIONS = "mr mrs ms dr st jr sr prof vs ill ok wash a.m p.m u.s u.k d.c t.j"
_SPACE_AFTER_ELLIPSIS = re.compile(r"(?<=\.\.\.)\s+(?=[A-Z])")
_QUOTE_BEFORE_SINGLE_LETTER = re.compile(r"(?i)(')(?![mtsdn])(\w)\b")

_punkt_parameters = PunktParameters()
_punkt_parameters.abbrev_types = set(_ABBREVIATIONS.split())
_sentence_tokenizer = PunktSentenceTokenizer(_punkt_parameters)
_word_tokenizer = NLTKWordTokenizer()
# After 3.8, the last rule also splits an opening quote from a longer word.
_word_tokenizer.STARTING_QUOTES = [
    *NLTKWordTokenizer.STARTING_QUOTES[:-1],
    (_QUOTE_BEFORE_SINGLE_LETTER, r"\1 \2"),
]


def tokenize_sentences(text: str) -> list[str]:
    segments = _SPACE_AFTER_ELLIPSIS.split(text)
    return [sentence for segment in segments for sentence in _sentence_tokenizer.tokenize(segment)]


def tokenize_words(text: str) -> list[str]:
    sentences = tokenize_sentences(text)
    return [token for sentence in sentences for token in _word_tokenizer.tokenize(sentence)]
