"""What audits, backfills and reports leave in the store."""

from msgspec import Raw, Struct, field

from audits.flips import Audit, Stability
from audits.observations import Observation
from audits.trials import Trial


class SampledInput(Struct):
    """An input that a job has drawn, and how many inputs it stands for."""

    # A decision's id, or a line of the probe file.
    ref: str
    segments: dict[str, str]
    weight: float


class TrialResult(Struct):
    """One input's part in an audit."""

    edition: str
    # None where the backend failed.
    trial: Trial | None
    error: str | None = None


class BackfillResult(Struct):
    """A sampled decision, once all of its questions have been asked."""

    edition: str
    # As `Decision.models`.
    models: dict[str, str]
    observation: Observation = field(name="item")


class AuditFindings(Struct):
    """The pooled figures of recent audits, and when each kind last succeeded."""

    stability: Stability
    succeeded: dict[Audit, float]


class Histogram(Struct):
    """The JSD of backfilled decisions, for `/metrics`."""

    # Not cumulative: a count for each bucket of `metrics.SHARES`.
    counts: list[int]
    total: float


class StoredReport(Struct):
    """A finished report. Both of its forms are kept as they were made, so `Report` can change."""

    # What `/reports/{id}.json` gives.
    report: Raw
    # With a placeholder wherever it quotes an input.
    page: str
