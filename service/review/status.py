"""What is in force for a classifier, and why."""

import time
from dataclasses import replace

from msgspec import Struct, structs

from audits.results import Labels, Quality
from policies.learned import EVERYONE, Certificate, RuleChoice, not_yet
from service.engine.classifier import Classifier, ResolvedPolicy
from service.engine.gates import Gates
from service.engine.runtime import Predictor
from service.store.layout import PolicyState, Versions


class PolicyStatus(Struct, kw_only=True):
    applies: str = "by default"
    rule: str
    reason: str = "set by the config"
    choice: RuleChoice | None = None
    # Null where nothing is accepted, or where each value of a segment has its own.
    threshold: float | None = None
    max_error: float | None = None
    certificate: Certificate | None = None
    # Items that reviewers have passed over, which count as wrong until they are answered.
    passed_over: int = 0
    # Labelled decisions that count for nothing here, since their input is one of the examples.
    examples_left_out: int = 0
    # By segment value, under `max_error_by`.
    certificates: dict[str, Certificate] = {}


class Status(PolicyStatus, kw_only=True):
    name: str
    versions: Versions
    model: str | None
    overrides: list[PolicyStatus]
    steps: list[str]
    # Labels have come, or changed, since a worker last counted them.
    labels_pending: bool
    labels: Labels | None
    quality: Quality | None


def status_of(
    target: Predictor, learned: PolicyState | None, model: str | None, mark: str | None = None
) -> Status:
    """`model` is the version that is answering now, and `mark` that of the latest label."""
    pending = mark is not None and mark != (learned and learned.mark)
    model = model or (learned.model if learned else None) or None
    if learned and isinstance(target, Classifier) and learned.model != model:
        learned = None
    steps = []
    if isinstance(target, Classifier):
        default, *overrides = (_route_status(target, r, model, pending) for r in target.routes)
    else:
        default, overrides = PolicyStatus(rule=target.kind), []
        steps = [
            s.name for s in (target.gates if isinstance(target, Gates) else target.classifiers)
        ]
    return Status(
        **structs.asdict(default),
        name=target.name,
        versions=target.versions,
        model=model,
        overrides=overrides,
        steps=steps,
        labels_pending=pending,
        labels=learned.labels if learned else None,
        quality=learned.quality if learned else None,
    )


def _route_status(
    classifier: Classifier, route: ResolvedPolicy, model: str | None, pending: bool
) -> PolicyStatus:
    standing = classifier.standings[route.number]
    status = PolicyStatus(
        applies=classifier.describe(route),
        rule=classifier.rule_for(route),
        choice=standing.choice,
        max_error=route.max_error,
        passed_over=standing.passed_over,
        examples_left_out=standing.examples_left_out,
    )
    if route.auto:
        status.reason = standing.choice.reason if standing.choice else "auto, with no labels yet"
    if not route.max_error:
        status.threshold = route.min_probability
        return status
    certificates = standing.certificates.get(model or "") or {EVERYONE: not_yet(route.max_error)}
    status.certificates = {
        group: _as_of_now(certificate, classifier.unwatched_after, pending)
        for group, certificate in certificates.items()
    }
    if EVERYONE in status.certificates:
        status.certificate = status.certificates.pop(EVERYONE)
        status.threshold = status.certificate.threshold
    return status


def _as_of_now(certificate: Certificate, unwatched_after: float, pending: bool) -> Certificate:
    if certificate.threshold is None and pending:
        reason = f"a worker has yet to count the latest labels; before them, {certificate.reason}"
        return replace(certificate, reason=reason)
    checked = certificate.last_checked
    if checked is not None and time.time() - checked > unwatched_after:
        since = time.strftime(" since %Y-%m-%d %H:%M UTC", time.gmtime(checked)) if checked else ""
        reason = f"{certificate.reason}; no decision made{since} has been checked against it"
        return replace(certificate, reason=reason, unwatched=True)
    return certificate
