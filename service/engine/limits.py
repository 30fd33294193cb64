"""Refusing, before serving, a taxonomy that its backend can't be asked about."""

from heapq import nlargest
from operator import attrgetter
from pathlib import Path

from policies.questions import Questionnaire
from service.backends.packing import most_tokens
from service.config.backends import Limits
from service.errors import SetupError


def check_limits(file: Path, questionnaire: Questionnaire, backend: str, limits: Limits) -> None:
    for node, question in questionnaire.by_node.items():
        pair = question.part("longest", nlargest(2, question.options, key=attrgetter("tokens")))
        if pair.tokens > most_tokens(limits):
            where = f'"{node}"' if node.path else "the top level"
            raise SetupError(
                f"{file}: two options of {where} alone need about {pair.tokens:,} tokens, more "
                f'than backend "{backend}" takes; shorten them, or raise the backend\'s limits'
            )
    for node, option in questionnaire.options.items():
        if limits.option_tokens and option.tokens > limits.option_tokens:
            raise SetupError(
                f'{file}: "{node}" and its description make about {option.tokens} tokens, and '
                f'backend "{backend}" reads only the first {limits.option_tokens}; shorten the '
                "description"
            )
