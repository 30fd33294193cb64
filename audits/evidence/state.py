"""What has been concluded from labels, as it is stored and as serving processes read it."""

from dataclasses import replace

from msgspec import Struct, field

from audits.results import Labels, Quality, Slice
from policies.learned import EVERYONE, NO_LEAF, Certificate, LearnedPolicy
from policies.models import name_models


class ReplayProgress(Struct):
    """How far one variant and model version has got through the labels that others gathered."""

    done: int = 0
    total: int = 0
    # Whether the replay has been through the labels once. Until then, nothing is certified.
    finished: bool = False
    # How many questions were asked in the day that began at `since`, in seconds since 1970.
    questions: int = 0
    since: float = 0
    # By cause: the labels that are not replayed.
    left_out: dict[str, int] = {}
    # Why the replay is not progressing, or None if nothing holds it up.
    held_up_by: str | None = None


class ReplayState(Struct):
    """A replay's progress, and which labels it takes."""

    progress: ReplayProgress = field(default_factory=ReplayProgress)
    # The lowest rank that the budget reaches. It is fixed, so that a test always has one sample.
    cutoff: str = ""
    # The budget that `cutoff` was set for.
    budget: int = -1


class CheckPlan(Struct):
    """The spot checks that are wanted beyond the usual rate."""

    # When the plan was made. Serving processes count their draws from then.
    made: float = 0
    # How many checks to draw from all decisions alike: after a change, or at a sign of drift.
    uniform: int = 0
    # How many checks to draw from suspect segments, by dimension and value.
    by_segment: dict[str, dict[str, int]] = {}


class Standing(Struct, frozen=True):
    """What all the variants of one classifier share, since they are tested on the same labels."""

    # By trained model: when it took its first test for a certificate, and its share of the risk.
    risks: dict[str, tuple[float, float]] = {}
    # The time of the latest decision at which spot checks contradicted any variant's certificate.
    contradicted_at: float = 0

    def merged(self, other: "Standing") -> "Standing":
        return Standing(other.risks | self.risks, max(self.contradicted_at, other.contradicted_at))


class PolicyState(Struct):
    """What one variant's labels say: the rules and thresholds to serve, and its accuracy."""

    # What was learned for the policy's default, and then for each override.
    learned_policies: list[LearnedPolicy]
    # The model versions that the figures are of.
    models: tuple[str, ...]
    labels: Labels
    quality: Quality
    slices: list[Slice]
    # The last revision of the labels that this takes account of.
    revision: str | None = None
    # Whether the variant has yet to be asked about some labelled inputs.
    awaits_predictions: bool = False
    # The replay of each model version, the latest last.
    replays: dict[str, ReplayState] = {}
    checks: CheckPlan = field(default_factory=CheckPlan)
    # The latest contradiction that this takes account of.
    contradicted_at: float = 0
    # By dimension and value: how many volunteered labels agree with the answer, and how many there
    # are. They are no sample, so they are kept apart from `slices`.
    volunteered: dict[str, dict[str, tuple[int, int]]] = {}

    @staticmethod
    def uncounted(policies: int) -> "PolicyState":
        """Return the state of a variant whose labels no worker has counted yet."""
        nothing = Labels(0, 0, 0, None, 0, None), Quality(0, None, None, None)
        return PolicyState([LearnedPolicy()] * policies, (), *nothing, [], awaits_predictions=True)

    @property
    def replay(self) -> ReplayProgress | None:
        """The progress of the replay for the present model versions."""
        state = self.replays.get(name_models(self.models))
        return state.progress if state else None

    @property
    def certificates(self) -> dict[tuple[int, str], Certificate]:
        """The present model versions' certificates, by policy number and segment value."""
        return {
            (number, group): certificate
            for number, learned in enumerate(self.learned_policies)
            for group, certificate in learned.certificates_for(self.models).items()
        }

    @property
    def is_certified(self) -> bool:
        return any(found.threshold is not None for found in self.certificates.values())

    def lost_to(self, successor: "PolicyState | None") -> str | None:
        """Say which of these certificates another variant lacks, and why."""
        successor_certificates = successor.certificates if successor else {}
        for (number, group), certificate in self.certificates.items():
            other = successor_certificates.get((number, group))
            if certificate.threshold is not None and (not other or other.threshold is None):
                # The words are stored where an erasure can't reach, so they name no segment.
                whose = "" if group == EVERYONE else " for a segment"
                why = other.reason if other else "no label tests it"
                return f"would lose its certificate{whose}: {why}"
            if (
                other
                and other.threshold == NO_LEAF
                and (certificate.threshold or NO_LEAF) < NO_LEAF
            ):
                return "would lose its certificate for leaves, and accept only parents"
        return None

    def forecast_for(self, successor: "PolicyState") -> str:
        """Say what becomes of these certificates under a variant that has been replayed."""
        if not (lost := self.lost_to(successor)):
            return "keeps its certificate"
        lacking = [
            certificate
            for certificate in successor.certificates.values()
            if certificate.threshold is None
        ]
        to_review = sum(certificate.to_review for certificate in lacking)
        return f"{lost} ({to_review:,} to review)" if to_review else lost

    def in_force(self, standing: Standing | None) -> list[LearnedPolicy]:
        """Return the learned policies, less any certificate that a later contradiction suspends.

        In a rolling deploy, no worker may be left to watch an old replica's certificate.
        """
        if not standing or standing.contradicted_at <= self.contradicted_at:
            return self.learned_policies
        return [_suspend(learned, standing.contradicted_at) for learned in self.learned_policies]


def _suspend(learned: LearnedPolicy, contradicted_at: float) -> LearnedPolicy:
    def suspend(certificate: Certificate) -> Certificate:
        if certificate.threshold is None or (certificate.last_checked or 0) >= contradicted_at:
            return certificate
        reason = (
            "spot checks have contradicted a certificate of this classifier, and no worker with "
            "this config has counted the labels since"
        )
        return replace(certificate, threshold=None, coverage=0.0, reason=reason)

    certificates = {
        model: {group: suspend(certificate) for group, certificate in by_group.items()}
        for model, by_group in learned.certificates.items()
    }
    return replace(learned, certificates=certificates, was_revoked=True)
