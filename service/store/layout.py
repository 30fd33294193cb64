"""Every collection in the store, with its keys and the type of its documents.

A change here, or in those types, that old documents don't fit needs a new `FORMAT`.
"""

from collections.abc import Mapping
from typing import Any, Protocol

from audits.evidence.items import Lane
from audits.evidence.state import PolicyState, Standing
from audits.label_figures import Diagnosis
from policies.taxonomy import NodeSpec, Path, Taxonomy, fingerprint
from policies.variant import Variant
from service.domain.console import ReviewAction, Session
from service.domain.decisions import RELABEL, Decision
from service.domain.events import AnnouncedCertificates, StoredEvent, WebhookProgress
from service.domain.findings import (
    AuditFindings,
    BackfillResult,
    Histogram,
    StoredReport,
    TrialResult,
)
from service.domain.fleet import Heartbeat, Rollout
from service.domain.jobs import Job, OpenJob, ScheduleState
from service.domain.labels import ErasedDraw, Label, StoredPrediction
from service.domain.models import ModelHistory, TrainingRows
from service.domain.retention import StoredRetention
from service.domain.review import AdoptedFile, DailyCount, Disputes, QueueItem, TeachingPlan
from service.domain.shadows import ShadowState
from service.domain.spend import Charge, HourlySpend
from service.domain.summaries import Failures, StoredSummary
from service.domain.topics import StoredTopics
from service.domain.versions import Versions
from service.store.base import INDEXED
from service.store.documents import Collection

# Keyed by decision id. Write decisions with `index.put`, which adds their tags.
DECISIONS = Collection(INDEXED, Decision)
# One collection per classifier, keyed by decision id.
LABELS = Collection("labels", Label)
# Keyed by decision id. Holds the predictions of the last few variants and model versions, newest
# first.
PREDICTIONS = Collection("predictions", list[StoredPrediction])
# One collection per classifier, keyed by "<hour>/<hash of the source>".
SUMMARIES = Collection("summaries", StoredSummary)
# One collection per classifier, keyed by hour. Holds the spend that the summaries don't.
SPEND = Collection("spend", HourlySpend)
# One collection per classifier, keyed by "<hour>/<id of the process that counted them>".
FAILURES = Collection("failures", Failures)
# Keyed by `Charge.key`. Holds what jobs have spent since a serving process last counted it.
UNCOUNTED_SPEND = Collection("uncounted-spend", Charge)
# The time of each erasure. The key is a decision's id, or the hash of a tag whose decisions were
# all erased.
ERASURES = Collection("erasures", float)
# One collection per classifier, keyed by decision id.
ERASED_DRAWS = Collection("erased-draws", ErasedDraw)
# One document, under the key "last". It changes while a segment's name is being erased, and work
# that began before the change starts again, since it could write the name back.
NAMES_REVISION = Collection("names-revision", str)
# One document, under the key "last": a revision that changes with every erasure.
ERASURE_REVISION = Collection("erasure-revision", str)
# Notes that the store's files must be cleared of deleted documents, keyed by the time at which that
# is due.
PURGES_DUE = Collection("purges-due", bool)
# Keyed by classifier. Holds the key before which retention has deleted decisions.
EVICTED_BEFORE = Collection("evicted-before", str)
# Keyed by format. A document means that the migration to that format has finished. Other keys begin
# with `format_1.TAKEN_IN`.
MIGRATIONS = Collection("migrations", bool)
# One document, under the key "own".
RETENTION = Collection("retention", StoredRetention)
# One collection per "<classifier>/<setup>/<lane>" or "<classifier>/relabel", keyed by decision id.
QUEUE = Collection("queue", QueueItem)
# Labelled items that wait for a second reviewer. One collection per classifier, keyed by decision
# id.
SECOND_OPINIONS = Collection("second-opinions", QueueItem)
# Both are keyed by classifier.
TEACHING_PLANS = Collection("teaching-plans", TeachingPlan)
DISPUTES = Collection("disputes", Disputes)

# Events that have yet to get their place in the feed, keyed by subject.
NEW_EVENTS = Collection("new-events", list[StoredEvent])
# The feed, keyed by position.
EVENTS = Collection("events", StoredEvent)
# One document, under the key "last": the highest position that has been given.
FEED_END = Collection("feed-end", str)
# Keyed by the type of event. Holds the position of the last one that retention has deleted.
EVENTS_TRIMMED = Collection("events-trimmed", str)
# Keyed by subject. Holds the positions of its events.
EVENT_POSITIONS = Collection("event-positions", list[str])
# Keyed by the id of a decision whose label was withdrawn, for as long as it has events. Holds its
# `tag_marks`, since the decision itself may age out first.
WITHDRAWN = Collection("withdrawn", list[str])
# Keyed by classifier.
ANNOUNCED_CERTIFICATES = Collection("announced-certificates", AnnouncedCertificates)
# Keyed by `WebhookConfig.id`.
WEBHOOKS = Collection("webhooks", WebhookProgress)
# Keyed like WEBHOOKS. Holds the attempts, by outcome, since a serving process last counted them.
UNCOUNTED_DELIVERIES = Collection("uncounted-deliveries", dict[str, int])

# Keyed by `Reviewer.key`. Holds the reviewer's latest labels and skips, newest first.
REVIEW_ACTIONS = Collection("review-actions", list[ReviewAction])
# Keyed by the id with which the session's cookie begins.
SESSIONS = Collection("sessions", Session)

# Keyed by version, so that a decision can still be read after its taxonomy has changed.
TAXONOMIES = Collection("taxonomies", NodeSpec)
# Keyed by classifier. Holds every `was` that the classifier has been served with, each beside its
# node's path.
RENAMES = Collection("renames", list[tuple[Path, str]])
# Keyed by dimension. Holds the segment values that get a separate metric series.
SEGMENT_VALUES = Collection("slots", list[str])
HEARTBEATS = Collection("members", Heartbeat)
# Keyed by the server's id. A server has no rollout until its first reload.
ROLLOUTS = Collection("rollouts", Rollout)

# Keyed by job id. A job is also in OPEN_JOBS until it ends.
JOBS = Collection("jobs", Job)
OPEN_JOBS = Collection("leases", OpenJob)
# Keyed by "<task>/<classifier>", or for a policy update by "<task>/<policy_state_key>".
SCHEDULE = Collection("schedule", ScheduleState)
# One collection per classifier, keyed by "<job id>/<position in the job's sample>".
TRIALS = Collection("trials", TrialResult)
BACKFILLS = Collection("completions", BackfillResult)
# One collection per classifier, keyed by report id.
REPORTS = Collection("reports", StoredReport)

# Keyed by classifier. Holds a revision that changes whenever the classifier's labels do.
LABEL_REVISIONS = Collection("news", str)
# Keyed by classifier.
EXTRA_CHECKS = Collection("extra-checks", DailyCount)
# Keyed by classifier. Holds a histogram for each scope.
JSD = Collection("jsd", dict[str, Histogram])
# Keyed by classifier.
TOPICS = Collection("topics", StoredTopics)
# Keyed by `variant_key`.
ADOPTED_FILES = Collection("seeds", AdoptedFile)
# Keyed by "<classifier>/<former setup>". Holds the variant to which documents of format 1, which
# name no variant, are attributed.
FIRST_VARIANTS = Collection("first-variants", str)
# Keyed by "<classifier>/<edition>".
AUDIT_FINDINGS = Collection("audit-findings", AuditFindings)
# Keyed by `shadow_key`.
SHADOWS = Collection("shadows", ShadowState)
# Keyed by `policy_state_key`.
POLICY_STATES = Collection("policy-states", PolicyState)
# Keyed by classifier.
STANDINGS = Collection("standings", Standing)
# Keyed by `policy_state_key`. Diagnoses are stored apart from the policy state, because every
# serving process reads that state every second.
DIAGNOSES = Collection("diagnoses", Diagnosis)

# Keyed by classifier.
MODELS = Collection("model-histories", ModelHistory)
# One collection per classifier, keyed by the id of the model.
TRAINING_ROWS = Collection("training-rows", TrainingRows)
# One collection per classifier, keyed by the id of the weights.
WEIGHTS = Collection("weights", bytes)
# Keyed like WEIGHTS, but only for weights that are trained on a classifier's files alone. Holds the
# time at which a process last worked on them.
WEIGHT_CLAIMS = Collection("weight-claims", float)


class Versioned(Protocol):
    """The parts of a predictor that its keys in the store depend on."""

    name: str
    taxonomy: Taxonomy
    variant: Variant
    policy_settings: Mapping[str, Any]

    @property
    def versions(self) -> Versions: ...


def variant_key(predictor: Versioned) -> str:
    return f"{predictor.name}/{predictor.versions.variant}"


def edition_key(predictor: Versioned) -> str:
    return f"{predictor.name}/{predictor.versions.edition}"


def policy_state_key(predictor: Versioned) -> str:
    """Return the key of a predictor's policy state.

    The key includes the taxonomy's renames, since they decide what a label means.
    """
    renames = fingerprint(list(predictor.taxonomy.renames.items()))
    return f"{edition_key(predictor)}/{predictor.versions.variant}/{renames}"


def shadow_key(served: Versioned, shadow: Versioned) -> str:
    return f"{policy_state_key(served)}/{policy_state_key(shadow)}"


def queue(classifier: str, versions: Versions, lane: Lane) -> Collection[QueueItem]:
    return QUEUE.under(f"{classifier}/{versions.setup}/{lane}")


def relabel_queue(classifier: str) -> Collection[QueueItem]:
    return QUEUE.under(f"{classifier}/{RELABEL}")


def queues_of(decision: Decision) -> list[Collection[QueueItem]]:
    """Return the lanes of the review queue in which a decision can wait."""
    name, review = decision.classifier, decision.review
    return [*([queue(name, decision.versions, review.lane)] if review else []), relabel_queue(name)]
