"""What `/classify` takes and gives."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from policies.coherence import Coherence
from policies.rules import Rule
from service.engine.inquiry import Usage

Action = Literal["accept", "review"]

_Short = Annotated[str, Meta(max_length=128)]


class ClassifyRequest(Struct, forbid_unknown_fields=True):
    input: Annotated[
        str | dict[str, Any],
        Meta(description="Text, or a JSON object", examples=["I was charged twice"]),
    ]
    classifier: Annotated[
        _Short | None, Meta(description="May be left out where there is only one")
    ] = None
    segments: Annotated[
        Annotated[dict[_Short, _Short], Meta(max_length=32)] | None,
        Meta(description="Who or what the input is from, for overrides, metrics and reports"),
    ] = None
    rule: Annotated[Rule | None, Meta(description="Replaces the policy's rule")] = None
    top_k: Annotated[
        int, Meta(ge=0, le=100, description="How many labels to give, counting the decision")
    ] = 3


class Alternative(Struct):
    label: str
    path: tuple[str, ...]
    probability: float


class Classification(Struct):
    id: str
    classifier: str
    label: str
    path: tuple[str, ...]
    probability: float
    path_probabilities: list[float]
    rule: Rule
    exact: bool | None
    action: Action
    alternatives: list[Alternative]
    coherence: Coherence | None
    model: str
    usage: Usage
    warnings: list[str]
    stored: bool
