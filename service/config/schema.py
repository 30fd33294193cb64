"""The whole config. Unknown keys are errors."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from policies.rules import Rule
from policies.wording import Style
from service.config.backends import BackendConfig
from service.config.values import File, Name, OneOrMore, Seconds, Section, Share

OTHER = "other"

Expand = Literal["needed", "all"]


class Routing(Section):
    """The settings that an override can change. `None` leaves it to the policy, or the backend."""

    rule: Rule | None = None
    expand: Expand | None = None
    coherence: Share | None = None
    min_probability: Share | None = None


class Override(Routing):
    when: Annotated[dict[Name, OneOrMore], Field(min_length=1)]

    def matches(self, segments: Mapping[str, str]) -> bool:
        return all(segments.get(dimension) in values for dimension, values in self.when.items())


class SearchBudget(Section):
    questions: PositiveInt = 128
    rounds: PositiveInt = 12


class Policy(Routing):
    overrides: tuple[Override, ...] = ()
    budget: SearchBudget = SearchBudget()
    finalists: int = Field(8, ge=3)


class ClassifierConfig(Section):
    taxonomy: File
    examples: File | None = None
    backend: Name | None = None
    wording: Style = "described"
    policy: Policy = Policy()


class Dimension(Section):
    """A fixed list of values, or the first `max_values` that turn up."""

    values: tuple[str, ...] = ()
    max_values: int = Field(0, ge=0, le=1000)

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, data: Any) -> Any:
        return {"values": data} if isinstance(data, list) else data

    @model_validator(mode="after")
    def _check_one_way(self) -> Self:
        if bool(self.values) == bool(self.max_values):
            raise ValueError("write a list of values, or {max_values: 50}")
        return self


class Config(Section):
    backends: Annotated[dict[Name, BackendConfig], Field(min_length=1)]
    classifiers: Annotated[dict[Name, ClassifierConfig], Field(min_length=1)]
    segments: dict[Name, Dimension] = Field({}, max_length=16)
    deadline: Seconds = 10

    def backend_of(self, classifier: str) -> str:
        return self.classifiers[classifier].backend or next(iter(self.backends))

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        if "all" in self.segments:
            raise ValueError('segments.all: "all" stands for the whole traffic; rename it')
        for name, classifier in self.classifiers.items():
            if classifier.backend not in self.backends and (
                classifier.backend or len(self.backends) > 1
            ):
                choices = ", ".join(self.backends)
                raise ValueError(f"classifiers.{name}.backend: name one of the backends: {choices}")
            for number, override in enumerate(classifier.policy.overrides):
                self._check_override(f"classifiers.{name}.policy.overrides.{number}", override)
        return self

    def _check_override(self, where: str, override: Override) -> None:
        for dimension, values in override.when.items():
            declared = self.segments[dimension].values if dimension in self.segments else ()
            if declared and (unknown := set(values) - {*declared, OTHER}):
                raise ValueError(
                    f'{where}: "{min(unknown)}" is not a value of segments.{dimension}; '
                    f"add it there, or use one of {', '.join(declared)}"
                )
