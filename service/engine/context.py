"""One input, and all that has been asked about it, of any backend."""

from collections.abc import Awaitable, Callable, Mapping

from service.backends.base import ModelInput
from service.backends.context import CallContext
from service.backends.gateway import Gateway
from service.engine.classifier import Classifier
from service.engine.session import BackendSession
from service.store.layout import RawAnswers, Usage


class DecisionContext:
    def __init__(
        self,
        gateways: Mapping[str, Gateway],
        model_input: ModelInput,
        segments: Mapping[str, str],
        call_context: CallContext,
        permutation: int = 0,
        known: Mapping[str, RawAnswers] | None = None,
    ) -> None:
        self.model_input = model_input
        self.segments = segments
        self.call_context = call_context
        self.usage = Usage()
        self.sessions: dict[str, BackendSession] = {}
        # Awaited after each call, so that its answers can be saved before any more are paid for.
        self.on_answers: Callable[[], Awaitable[None]] | None = None
        self._gateways = gateways
        self._permutation = permutation
        self._known = known or {}
        self._taxonomies: dict[str, str | None] = {}

    def session_for(self, classifier: Classifier) -> BackendSession:
        return self._session(
            classifier.source, classifier.backend_name, classifier.taxonomy.version
        )

    def gate_session(self, backend: str) -> BackendSession:
        return self._session(f"gates of {backend}", backend, None)

    def raw_answers(self) -> dict[str, RawAnswers]:
        return dict(self._known) | {
            source: RawAnswers(
                session.model, self._taxonomies[source], session.raw, session.truncated
            )
            for source, session in self.sessions.items()
            if session.raw
        }

    @property
    def model(self) -> str:
        versions = (model for session in self.sessions.values() for model in session.models)
        return " + ".join(dict.fromkeys(versions))

    @property
    def spans_versions(self) -> bool:
        """Whether any one backend changed its model on the way."""
        return any(len(session.models) > 1 for session in self.sessions.values())

    def _session(self, source: str, backend: str, taxonomy: str | None) -> BackendSession:
        if source not in self.sessions:
            self._taxonomies[source] = taxonomy
            self.sessions[source] = BackendSession(
                self._gateways[backend],
                self.model_input,
                self.call_context,
                self._permutation,
                self.usage,
                self._known.get(source),
                self.on_answers,
            )
        return self.sessions[source]
