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
    predictor: Predictor,
    policy_state: PolicyState | None,
    model: str | None,
    revision: str | None = None,
) -> Status:
    """`model` is the version that is answering now, and `mark` that of the latest label."""
    pending = revision is not None and revision != (policy_state and policy_state.revision)
    model = model or (policy_state.model if policy_state else None) or None
    if policy_state and isinstance(predictor, Classifier) and policy_state.model != model:
        policy_state = None
    steps = []
    if isinstance(predictor, Classifier):
        default, *overrides = (
            _policy_status(predictor, r, model, pending) for r in predictor.policies
        )
    else:
        default, overrides = PolicyStatus(rule=predictor.kind), []
        steps = [
            s.name
            for s in (predictor.gates if isinstance(predictor, Gates) else predictor.classifiers)
        ]
    return Status(
        **structs.asdict(default),
        name=predictor.name,
        versions=predictor.versions,
        model=model,
        overrides=overrides,
        steps=steps,
        labels_pending=pending,
        labels=policy_state.labels if policy_state else None,
        quality=policy_state.quality if policy_state else None,
    )


def _policy_status(
    classifier: Classifier, policy: ResolvedPolicy, model: str | None, pending: bool
) -> PolicyStatus:
    learned = classifier.learned_policies[policy.number]
    status = PolicyStatus(
        applies=classifier.describe(policy),
        rule=classifier.rule_for(policy),
        choice=learned.choice,
        max_error=policy.max_error,
        passed_over=learned.passed_over,
        examples_left_out=learned.examples_left_out,
    )
    if policy.auto:
        status.reason = learned.choice.reason if learned.choice else "auto, with no labels yet"
    if not policy.max_error:
        status.threshold = policy.min_probability
        return status
    certificates = learned.certificates.get(model or "") or {EVERYONE: not_yet(policy.max_error)}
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
