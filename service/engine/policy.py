"""A classifier's policy with every setting filled in, and what labels have added to it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf

from policies.inputs import Doubt
from policies.learned import EVERYONE, LearnedPolicy
from policies.rules import Rule
from policies.taxonomy import fingerprint
from service.config.operations import OTHER
from service.config.policy import Expand, OutOfScope, Override, Policy, Routing


@dataclass(frozen=True, slots=True)
class ResolvedPolicy:
    """How one request is routed and accepted: the policy's default, or one of its overrides."""

    # Under `auto`, the rule to serve until labels show a better one. A pipeline has no use for it.
    configured_rule: Rule = "marginal"
    expand: Expand = "needed"
    auto: bool = False
    coherence: float = 1.0
    min_probability: float = 0.0
    max_error: float | None = None
    max_error_by: str | None = None
    out_of_scope: OutOfScope = "off"
    # 0 for the default, and then a number for each override. Metrics call it `route`.
    number: int = 0
    override: Override | None = None
    learned: LearnedPolicy = field(default_factory=LearnedPolicy)

    @property
    def rule(self) -> Rule:
        return self.learned.choice.rule if self.learned.choice else self.configured_rule

    @property
    def applies(self) -> str:
        return f"when {self.override}" if self.override else "by default"

    def group_of(self, segments: Mapping[str, str]) -> str:
        """The segment value whose certificate applies to a request."""
        return segments.get(self.max_error_by, OTHER) if self.max_error_by else EVERYONE

    def heeds(self, doubt: Doubt | None) -> Doubt | None:
        return None if doubt == "out_of_scope" and self.out_of_scope == "off" else doubt

    def threshold(self, models: Sequence[str], segments: Mapping[str, str]) -> float:
        """Infinite where none is certified."""
        if not self.max_error:
            return self.min_probability
        certificate = self.learned.certificates_for(models).get(self.group_of(segments))
        return inf if not certificate or certificate.threshold is None else certificate.threshold

    def __str__(self) -> str:
        rule = f"auto, from {self.configured_rule}" if self.auto else self.rule
        review = f", review below {self.min_probability:g}" if self.min_probability else ""
        if self.max_error:
            review = f", review below the threshold certified for {self.max_error * 100:g}% error"
        if self.out_of_scope != "off":
            review += f", {self.out_of_scope} what is off topic"
        return f"rule {rule}, expand {self.expand}, coherence on {self.coherence:.0%}{review}"


@dataclass(frozen=True)
class PolicySet:
    """A classifier's default policy and its overrides."""

    default: ResolvedPolicy
    overrides: tuple[ResolvedPolicy, ...]

    def __iter__(self) -> Iterator[ResolvedPolicy]:
        return iter((self.default, *self.overrides))

    @cached_property
    def partition(self) -> str:
        """Names how the traffic is divided among certificates. Empty where it is not."""
        cases = [one.override.when for one in self.overrides if one.override]
        divides = [self.default.max_error_by, cases]
        return fingerprint(divides) if any(divides) else ""

    def for_segments(self, segments: Mapping[str, str]) -> ResolvedPolicy:
        """The first override that matches wins."""
        for policy in self.overrides:
            if policy.override and policy.override.matches(segments):
                return policy
        return self.default

    def with_learned(self, learned: Sequence[LearnedPolicy]) -> "PolicySet":
        pairs = zip(self, learned, strict=True)
        default, *overrides = (replace(policy, learned=own) for policy, own in pairs)
        return PolicySet(default, tuple(overrides))


def resolve(settings: Policy, backend_default: ResolvedPolicy) -> PolicySet:
    """An override falls back on the policy's default, and that on what suits the backend."""

    def apply(routing: Routing, base: ResolvedPolicy) -> ResolvedPolicy:
        given = routing.model_dump(include=set(Routing.model_fields), exclude_none=True)
        if rule := given.pop("rule", None):
            given["auto"] = rule == "auto"
            given["configured_rule"] = backend_default.configured_rule if rule == "auto" else rule
        if routing.min_probability is not None:
            given["max_error"] = None
        return replace(base, **given)

    default = replace(apply(settings, backend_default), max_error_by=settings.max_error_by)
    overrides = (
        replace(apply(override, default), number=number, override=override)
        for number, override in enumerate(settings.overrides, 1)
    )
    return PolicySet(default, tuple(overrides))
