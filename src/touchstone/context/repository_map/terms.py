"""Turns prose and identifiers into the same search terms, so that "parsing the URLs" finds `parseURL`."""

import re
from functools import lru_cache
from itertools import pairwise

_WORD = re.compile(r"[^\W_]+")
_PART = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])\d*|[A-Z]?[^\W_A-Z]+")
_ENDING = re.compile(r"(?<=...)(?:ations?|ated?|ates|ating|ions?|ing|ied|ies|ed|ly|es|(?<![su])s|e|y)$")
_DOUBLED = re.compile(r"(?<=..)([bdgmnprt])\1$")
_COMMON_WORDS = """
a about after also am an and any are as at be because been before being but by can cannot could did do does doesn don
even for from get gets give given gives had has have how i if in instead into is isn it its just me my no not of on
only or our out s should so some still such t than that the their them then there these they this to too us use used
uses using very was we were what when where whether which while who why will with would you your bug fix fixes issue
problem wrong wrongly incorrect incorrectly correctly properly broken work works happens self def const let var
"""
_COMMON = frozenset(_COMMON_WORDS.split())
# What code calls the things that people spell out.
_SHORT_FORMS = {
    **{"argument": "arg", "parameter": "param", "directory": "dir", "folder": "dir", "configuration": "config"},
    **{"environment": "env", "variable": "var", "command": "cmd", "message": "msg", "context": "ctx", "error": "err"},
    **{"string": "str", "integer": "int", "boolean": "bool", "number": "num", "database": "db", "colour": "color"},
    **{"authentication": "auth", "repository": "repo", "maximum": "max", "minimum": "min", "temporary": "temp"},
}


def terms_of(text: str) -> list[str]:
    return [term for word in _WORD.findall(text) for term in _terms_of_word(word)]


def compounds_of(text: str) -> list[str]:
    """Each pair of neighbouring words as one term, such as `username` for "user name"."""
    words = _WORD.findall(text.lower())
    return [_stem(first + second) for first, second in pairwise(words) if second not in _COMMON]


def spellings(term: str) -> list[str]:
    """The lower-case strings to search for. Every word that gives the term contains one of them."""
    return [term, *(long for long, short in _SHORTENED.items() if short == term and term not in long)]


@lru_cache(maxsize=100_000)
def _terms_of_word(word: str) -> tuple[str, ...]:
    parts = [part.lower() for part in _PART.findall(word)]
    stems = [_stem(part) for part in parts if part not in _COMMON and (len(part) > 1 or not part.isascii())]
    return tuple(_SHORTENED.get(stem, stem) for stem in stems)


def _stem(word: str) -> str:
    return _DOUBLED.sub(r"\1", _ENDING.sub("", word, count=1))


_SHORTENED = {_stem(long): short for long, short in _SHORT_FORMS.items()}
