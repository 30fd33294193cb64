"""The state that is kept while one input is being classified."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from policies.policy import PolicySet, ResolvedPolicy
from policies.presentation import Presentation
from service.backends.base import ModelInput
from service.backends.context import CallContext
from service.backends.gateway import Gateway
from service.domain.decisions import RawAnswers, Usage
from service.domain.inputs import Fields
from service.engine.session import BackendSession
from service.errors import TooLarge

OnAnswers = Callable[["DecisionContext"], Awaitable[None]]

_AS_IT_IS = Presentation()
# A backend's limit applies to what it reads. This one bounds the rest, which is stored too.
_MOST_UNREAD = 1_000_000


@dataclass(slots=True)
class DecisionContext:
    """An input, the policies in force when it arrived, and all that has been asked about it."""

    gateways: Mapping[str, Gateway]
    # The policies, by the name of the classifier or pipeline.
    policies: Mapping[str, PolicySet]
    # The whole input, as it is stored. A classifier reads only the `part_for` its fields.
    model_input: ModelInput
    segments: Mapping[str, str]
    # Warnings about the segments that were ignored.
    warnings: Sequence[str]
    call_context: CallContext
    # This number decides the order of the options. It is 0 except in an order audit.
    permutation: int
    # Earlier answers, by session key. Their questions are not asked again.
    known: Mapping[str, RawAnswers]
    # This callback is awaited after each backend call, so that the answers can be saved before any
    # more are paid for.
    on_answers: OnAnswers | None
    # Whether to measure coherence. If None, the policy's `coherence` share decides at random.
    measure_coherence: bool | None = None
    usage: Usage = field(default_factory=Usage)
    sessions: dict[str, BackendSession] = field(default_factory=dict)

    def policy(self, classifier: str) -> ResolvedPolicy:
        return self.policies[classifier].for_segments(self.segments)

    def part_for(self, fields: Fields, *, with_context: bool = False) -> ModelInput:
        """Return what a classifier with this `read` is given of the input."""
        part = self.model_input.part(fields, with_context=with_context)
        if (unread := len(self.model_input.rendered) - len(part.rendered)) > _MOST_UNREAD:
            raise TooLarge(
                f"input has {unread:,} characters that the model does not read, and at most "
                f"{_MOST_UNREAD:,} are stored; leave out attachments or old turns"
            )
        return part

    def session(
        self,
        key: str,
        backend: str,
        taxonomy_version: str | None = None,
        presentation: Presentation = _AS_IT_IS,
        time_share: float = 1,
        fields: Fields | None = None,
    ) -> BackendSession:
        """Return the session with this key, creating it if necessary.

        A new session may use the fraction `time_share` of the time that is left. It asks about
        the part of the input that a classifier with these `fields` reads, or else about the whole.
        """
        if key not in self.sessions:
            whole, gateway, part = self.call_context, self.gateways[backend], self.model_input
            if fields is not None:
                part = self.part_for(fields, with_context=gateway.config.capabilities.reads_context)
            self.sessions[key] = BackendSession(
                gateway,
                part,
                taxonomy_version,
                presentation,
                whole if time_share == 1 else whole.with_time_share(time_share),
                self.permutation,
                self.usage,
                self.known.get(key),
                self.on_answers and partial(self.on_answers, self),
            )
        return self.sessions[key]

    def raw_answers(self) -> dict[str, RawAnswers]:
        asked = {
            key: session.raw_answers() for key, session in self.sessions.items() if session.raw
        }
        return {**self.known, **asked}

    @property
    def models(self) -> tuple[str, ...]:
        versions = (model for session in self.sessions.values() for model in session.models)
        return tuple(dict.fromkeys(versions))

    @property
    def truncated(self) -> bool:
        return any(session.truncated for session in self.sessions.values())

    @property
    def spans_versions(self) -> bool:
        """Whether any backend's model version changed while this input was being classified."""
        sessions = self.sessions.values()
        versions = {(session.gateway, model) for session in sessions for model in session.models}
        return len(versions) > len(dict(versions))
