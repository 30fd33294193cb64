"""What is in force for a classifier, and why."""

from msgspec import Struct, structs

from audits.results import Labels, Quality
from policies.standing import EVERYONE, Certificate, Choice, not_yet
from service.engine.classifier import Classifier, Route
from service.engine.gates import Gates
from service.engine.runtime import Target
from service.store.shelves import Learned, Versions


class RouteStatus(Struct, kw_only=True):
    applies: str = "by default"
    rule: str
    reason: str = "set by the config"
    choice: Choice | None = None
    # Null where nothing is accepted, or where each value of a segment has its own.
    threshold: float | None = None
    max_error: float | None = None
    certificate: Certificate | None = None
    # Items that reviewers have passed over, which count as wrong until they are answered.
    passed_over: int = 0
    # By segment value, under `max_error_by`.
    certificates: dict[str, Certificate] = {}


class Status(RouteStatus, kw_only=True):
    name: str
    versions: Versions
    model: str | None
    overrides: list[RouteStatus]
    steps: list[str]
    labels: Labels | None
    quality: Quality | None


def status_of(target: Target, learned: Learned | None, model: str | None) -> Status:
    """`model` is the version that is answering now, where that is known."""
    model = model or (learned.model if learned else None) or None
    if learned and isinstance(target, Classifier) and learned.model != model:
        learned = None
    steps = []
    if isinstance(target, Classifier):
        default, *overrides = (_route_status(target, route, model) for route in target.routes)
    else:
        default, overrides = RouteStatus(rule=target.kind), []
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
        labels=learned.labels if learned else None,
        quality=learned.quality if learned else None,
    )


def _route_status(classifier: Classifier, route: Route, model: str | None) -> RouteStatus:
    standing = classifier.standings[route.number]
    status = RouteStatus(
        applies=classifier.describe(route),
        rule=classifier.rule_for(route),
        choice=standing.choice,
        max_error=route.max_error,
        passed_over=standing.passed_over,
    )
    if route.auto:
        status.reason = standing.choice.reason if standing.choice else "auto, with no labels yet"
    if not route.max_error:
        status.threshold = route.min_probability
        return status
    status.certificates = dict(standing.certificates.get(model or "", {}))
    if not status.certificates or EVERYONE in status.certificates:
        status.certificate = status.certificates.pop(EVERYONE, not_yet(route.max_error))
        status.threshold = status.certificate.threshold
    return status
