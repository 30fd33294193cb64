"""The model versions behind an answer. A pipeline has one for each backend that it asked."""

from collections.abc import Collection, Iterable


def name_models(models: Iterable[str]) -> str:
    """For people to read. Code compares the versions themselves."""
    return " + ".join(dict.fromkeys(models))


def same_models(first: Collection[str], second: Collection[str]) -> bool:
    """Whether no backend is seen to have changed its version. A chain needn't reach every one."""
    return set(first) <= set(second) or set(second) <= set(first)
