"""Writing a pattern for wording as a list of its alternatives."""

import re


def any_of(*alternatives: str) -> re.Pattern[str]:
    """Compile a pattern that matches any of these, in any letter case."""
    return re.compile("|".join(alternatives), re.IGNORECASE)
