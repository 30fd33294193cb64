"""The request and the response of `/classify`."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from policies.coherence import Coherence
from policies.pipelines import PipelineKind, StepResult
from policies.rules import Rule
from service.domain.conversations import WHICH_ROLES, is_conversation
from service.domain.decisions import Action, Reason, Usage

Short = Annotated[str, Meta(max_length=128)]
Reference = Annotated[str, Meta(min_length=1, max_length=256)]
Segments = Annotated[dict[Short, Short], Meta(max_length=32)]

# Turns are decoded as plain objects, so that they are stored with every field that they came with.
_TURN_SCHEMA = {
    "properties": {
        "role": {"type": "string", "description": "Only the turns of the `user` decide"},
        "content": {
            "description": "Text, or a list of parts such as `{type: text, text: …}`",
            "anyOf": [{"type": "string"}, {"type": "array", "items": {}}, {"type": "null"}],
        },
    }
}
Conversation = list[Annotated[dict[str, Any], Meta(extra_json_schema=_TURN_SCHEMA)]]


class ClassifyRequest(Struct, forbid_unknown_fields=True):
    """One input to classify."""

    input: Annotated[
        str | dict[str, Any] | Conversation,
        Meta(
            description="Text, a JSON object, or a conversation as a list of turns",
            examples=["I was charged twice"],
        ),
    ]
    classifier: Annotated[
        Short | None, Meta(description="Left out, it is the only one or `default_classifier`")
    ] = None
    segments: Annotated[
        Segments | None,
        Meta(description="Who or what the input is from, for overrides, metrics and reports"),
    ] = None
    rule: Annotated[Rule | None, Meta(description="Replaces the policy's rule")] = None
    top_k: Annotated[
        int, Meta(ge=0, le=100, description="How many labels to give, counting the decision")
    ] = 3
    reference: Annotated[
        Reference | None, Meta(description="Your own id for the input, such as a ticket number")
    ] = None
    store: Annotated[
        bool, Meta(description="False keeps the decision out of the store, the queue and audits")
    ] = True

    def __post_init__(self) -> None:
        if isinstance(self.input, list) and not is_conversation(self.input):
            raise ValueError(
                'a list in `input` is a conversation, whose turns are like {"role": "user", '
                f'"content": "…"}}, and {WHICH_ROLES}; for several inputs, use /classify/batch'
            )


class Alternative(Struct):
    """A runner-up label."""

    label: str
    path: tuple[str, ...]
    probability: float


class ClassifyResponse(Struct, omit_defaults=True):
    """The decision on one input."""

    id: str
    classifier: str
    # The label is null, and the path is empty, if the backend refused the input or was not asked.
    label: str | None
    path: tuple[str, ...]
    # The probability is null for gates, whose probabilities can't be combined into one.
    probability: float | None
    path_probabilities: list[float]
    rule: Rule | PipelineKind
    exact: bool | None
    action: Action
    # The reason is null if the decision is accepted.
    reason: Reason | None
    alternatives: list[Alternative]
    coherence: Coherence | None
    model: str
    usage: Usage
    warnings: list[str]
    stored: bool
    reference: str | None
    # False where `label` and `path` name a parent.
    leaf: bool
    # Whether a certificate for `max_error` covers this acceptance.
    certified: bool
    steps: list[StepResult] | None = None
    answered_by: str | None = None
    # The nodes that were asked in groups. The field is left out if there are none.
    split: tuple[str, ...] = ()
