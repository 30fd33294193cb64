"""Whether an encoder can read a text, by what its vocabulary holds."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from pathlib import Path

# With fewer tokens than this in a script, an encoder only spells its words out.
_TOKENS_TO_READ = 1000
# A multilingual one shares its vocabulary out, and reads a script with far fewer.
_SCRIPTS_OF_A_MULTILINGUAL, _TOKENS_AMONG_MANY = 3, 100
_WORD = re.compile(r"[^\W\d_]+")
# So much of a text tells its language.
_CHARACTERS_READ = 500
# An English encoder has few whole words of another language.
_BROKEN_SHARE, _LEAST_WORDS = 0.5, 3


class Vocabulary:
    """The scripts and words that a tokenizer has."""

    def __init__(self, file: Path, tokens: Callable[[str], Sequence[int]]) -> None:
        entries = json.loads(file.read_bytes())["model"]["vocab"]
        texts = (entry if isinstance(entry, str) else entry[0] for entry in entries)
        scripts = Counter(_script(text[-1]) for text in texts if text[-1:].isalpha())
        self._scripts = {name for name, count in scripts.items() if count >= _TOKENS_TO_READ}
        if len(self._scripts) >= _SCRIPTS_OF_A_MULTILINGUAL:
            self._scripts = {name for name, count in scripts.items() if count >= _TOKENS_AMONG_MANY}
        # A byte-level vocabulary looks Latin, and a tiny one shows nothing. They read anything.
        self._is_telling = bool(self._scripts) and not any(text == "\u0120the" for text in entries)
        self._is_whole = lru_cache(20_000)(lambda word: len(tokens(word)) == 1)

    def has_script_of(self, text: str) -> bool:
        """Whether most of its letters are in a script that it reads. Emoji are in none."""
        sample = text[:_CHARACTERS_READ]
        if sample.isascii() or not self._is_telling:
            return any(map(str.isalnum, sample))
        letters = [_script(one) in self._scripts for one in sample if one.isalpha()]
        return bool(letters) and sum(letters) > len(letters) / 2

    def has_words_of(self, text: str, *, strictly: bool = False) -> bool:
        """False where it looks like a language that the encoder was not made for.

        `strictly` takes less evidence, for a text that the model has made nothing of.
        """
        if len(self._scripts) >= _SCRIPTS_OF_A_MULTILINGUAL:
            return True
        # Short words are whole in any language.
        words = [word for word in _WORD.findall(text[:_CHARACTERS_READ].lower()) if len(word) > 2]
        broken = len(words) - sum(map(self._is_whole, words))
        if strictly:
            return broken < max(len(words) * _BROKEN_SHARE, 1)
        return len(words) < _LEAST_WORDS or broken <= len(words) * _BROKEN_SHARE


@cache
def _script(letter: str) -> str:
    return unicodedata.name(unicodedata.normalize("NFKC", letter)[0], "?").split()[0]
