"""Refusals, warnings and reasons in the viewer's language.

They are made and stored in English, as the API gives them, so gettext never sees them. Here each sentence
of a finished text is recognised by its fixed words, which `locale/*/phrases.toml` lists.
"""

import re
import tomllib
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from django.utils import translation

LOCALES = Path(__file__).parents[1] / "locale"
BETWEEN_SENTENCES = re.compile(r"(?<=\S[.?]) ")
SLOT = re.compile(r"\{(\d)(!?)\}")
# A quoted value may look like the end of a sentence, so a phrase may span this many.
_MOST_PIECES = 4


class _Phrase(NamedTuple):
    pattern: re.Pattern[str]
    wording: str
    # A part such as "{} or {}" would fit too much, so it is tried only inside a sentence.
    is_sentence: bool
    takes_the_rest: bool


def catalogue(language: str) -> dict[str, str]:
    paths = sorted((LOCALES / translation.to_locale(language)).glob("phrases*.toml"))
    return {key: text for path in paths for key, text in tomllib.loads(path.read_text("utf-8")).items()}


def _pattern(english: str) -> re.Pattern[str]:
    first, *others = map(re.escape, english.split("{}"))
    # Atomic groups keep the time linear, whatever a receiver has put into the text.
    middle = "".join(f"(?>(.*?){words})" for words in others[:-1])
    return re.compile(first + middle + (f"(.*){others[-1]}" if others else ""), re.DOTALL)


@cache
def _phrases(language: str) -> list[_Phrase]:
    """Those with the most fixed words come first."""
    entries = sorted(catalogue(language).items(), key=lambda entry: -len(entry[0].replace("{}", "")))
    return [
        _Phrase(
            _pattern(english), wording, english[0].isupper() or english[-1] in ".?)", english[-2:] == "{}"
        )
        for english, wording in entries
        if wording
    ]


def _filled(phrase: _Phrase, values: tuple[str, ...], language: str, depth: int) -> str:
    def value(slot: re.Match[str]) -> str:
        text = values[int(slot[1])]
        return _in_language(text.strip(), language, depth + 1) if slot[2] else text

    return SLOT.sub(value, phrase.wording)


def _first_sentence(pieces: list[str], language: str, depth: int) -> tuple[str, list[str]] | None:
    """Its translation, and the pieces that follow it."""
    for count in range(1, min(len(pieces), _MOST_PIECES) + 1):
        sentence = " ".join(pieces[:count])
        for phrase in _phrases(language):
            if (depth or phrase.is_sentence) and phrase.pattern.fullmatch(sentence):
                taken = len(pieces) if phrase.takes_the_rest else count
                match = phrase.pattern.fullmatch(" ".join(pieces[:taken]))
                assert match
                return _filled(phrase, match.groups(), language, depth), pieces[taken:]
    return None


@lru_cache(maxsize=1024)
def _in_language(text: str, language: str, depth: int) -> str:
    done, pieces = "", BETWEEN_SENTENCES.split(text)
    while pieces and depth < 8 and (found := _first_sentence(pieces, language, depth)):
        done, pieces = done + found[0], found[1]
    return done + " ".join(pieces)


def translated(text: object) -> str:
    """From the first sentence that is not known, such as a plugin's, the text stays as it is."""
    return _in_language(str(text or ""), translation.get_language() or "en", 0)
