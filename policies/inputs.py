"""Telling whether two inputs are the same text."""

import hashlib
import unicodedata


def text_key(text: str) -> str:
    """A hash that letter case, spacing and Unicode form make no difference to."""
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return hashlib.blake2b(plain.encode(), digest_size=8).hexdigest()
