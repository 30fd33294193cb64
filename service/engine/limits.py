"""Refusing, before serving, a taxonomy that its backend can't be asked about."""

from pathlib import Path

from policies.questions import Questionnaire
from service.backends.packing import accepts_question
from service.config.backends import Limits
from service.errors import SetupError


def check_limits(file: Path, questionnaire: Questionnaire, backend: str, limits: Limits) -> None:
    for node, question in questionnaire.by_node.items():
        if not accepts_question(question, limits):
            where = f'"{node}"' if node.path else "the top level"
            size = (
                f'has {len(node.children)} children, but backend "{backend}" takes {limits.options}'
                if len(node.children) > limits.options
                else f'needs about {question.tokens:,} tokens, more than backend "{backend}" takes'
            )
            raise SetupError(
                f"{file}: {where} {size}; split it into smaller groups, "
                "or raise the backend's limits if it takes more"
            )
    for node, option in questionnaire.options.items():
        if limits.option_tokens and option.tokens > limits.option_tokens:
            raise SetupError(
                f'{file}: "{node}" and its description make about {option.tokens} tokens, and '
                f'backend "{backend}" reads only the first {limits.option_tokens}; shorten the '
                "description"
            )
