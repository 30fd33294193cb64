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
        subject: ModelInput,
        segments: Mapping[str, str],
        terms: CallContext,
        permutation: int = 0,
        known: Mapping[str, RawAnswers] | None = None,
    ) -> None:
        self.subject = subject
        self.segments = segments
        self.terms = terms
        self.usage = Usage()
        self.inquiries: dict[str, BackendSession] = {}
        # Awaited after each call, so that its answers can be saved before any more are paid for.
        self.on_answers: Callable[[], Awaitable[None]] | None = None
        self._gateways = gateways
        self._permutation = permutation
        self._known = known or {}
        self._taxonomies: dict[str, str | None] = {}

    def about(self, classifier: Classifier) -> BackendSession:
        return self._inquiry(
            classifier.source, classifier.backend_name, classifier.taxonomy.version
        )

    def gates_of(self, backend: str) -> BackendSession:
        return self._inquiry(f"gates of {backend}", backend, None)

    def transcripts(self) -> dict[str, RawAnswers]:
        return dict(self._known) | {
            source: RawAnswers(inquiry.model, self._taxonomies[source], inquiry.raw, inquiry.cut)
            for source, inquiry in self.inquiries.items()
            if inquiry.raw
        }

    @property
    def model(self) -> str:
        versions = (model for inquiry in self.inquiries.values() for model in inquiry.models)
        return " + ".join(dict.fromkeys(versions))

    @property
    def spans_versions(self) -> bool:
        """Whether any one backend changed its model on the way."""
        return any(len(inquiry.models) > 1 for inquiry in self.inquiries.values())

    def _inquiry(self, source: str, backend: str, taxonomy: str | None) -> BackendSession:
        if source not in self.inquiries:
            self._taxonomies[source] = taxonomy
            self.inquiries[source] = BackendSession(
                self._gateways[backend],
                self.subject,
                self.terms,
                self._permutation,
                self.usage,
                self._known.get(source),
                self.on_answers,
            )
        return self.inquiries[source]
