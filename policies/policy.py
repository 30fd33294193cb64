"""A classifier's policy with every setting filled in, and what labels have added to it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf
from typing import Literal

from policies.acceptance import Always, Thresholds, narrowed
from policies.inputs import Doubt
from policies.learned import EVERYONE, LearnedPolicy
from policies.rules import Rule
from policies.taxonomy import Node, fingerprint

# The value of a segment that is missing, not listed, or beyond `max_values`.
OTHER = "other"

Expand = Literal["needed", "all"]
OutOfScope = Literal["review", "reject", "off"]


@dataclass(frozen=True, slots=True)
class ResolvedPolicy:
    """How one request is routed and accepted: the policy's default, or one of its overrides."""

    # Under `auto`, this rule is served until labels show a better rule. Pipelines ignore it.
    configured_rule: Rule = "marginal"
    expand: Expand = "needed"
    auto: bool = False
    coherence: float = 1.0
    min_probability: float = 0.0
    max_error: float | None = None
    max_error_by: str | None = None
    # The threshold that stands in until `max_error` has a certificate.
    until_certified: float | None = None
    parents: bool = False
    always: tuple[Always, ...] = ()
    out_of_scope: OutOfScope = "off"
    # 0 for the default, and then a number for each override. Metrics call it `route`.
    number: int = 0
    # For an override: the values of each dimension that it applies to.
    when: Mapping[str, Sequence[str]] = field(default_factory=dict)
    learned: LearnedPolicy = field(default_factory=LearnedPolicy)

    @property
    def rule(self) -> Rule:
        return self.learned.choice.rule if self.learned.choice else self.configured_rule

    @property
    def applies(self) -> str:
        cases = [f"{dimension} is {' or '.join(values)}" for dimension, values in self.when.items()]
        return f"when {' and '.join(cases)}" if cases else "by default"

    def applies_to(self, segments: Mapping[str, str]) -> str:
        """Return `applies` in words that name these segments alone, for a decision to store."""
        return replace(self, when=narrowed(self.when, segments)).applies

    def matches(self, segments: Mapping[str, str]) -> bool:
        return all(segments.get(dimension) in values for dimension, values in self.when.items())

    def group_of(self, segments: Mapping[str, str]) -> str:
        """Return the segment value whose certificate applies to a request."""
        return segments.get(self.max_error_by, OTHER) if self.max_error_by else EVERYONE

    def heeds(self, doubt: Doubt | None) -> Doubt | None:
        """Return the doubt if this policy acts on it, and None otherwise."""
        return None if doubt == "out_of_scope" and self.out_of_scope == "off" else doubt

    def deciding_alone(self, matched: Sequence[int]) -> Always | None:
        """Return the entry of `always` that decides without the model, if any.

        `matched` are the numbers of the entries whose conditions on the request hold.
        """
        first = self.always[matched[0] - 1] if matched else None
        return first if first and not first.needs_model else None

    def firing(self, matched: Sequence[int], leaf: Node, path: Sequence[float]) -> Always | None:
        """Return the first of the matched entries that fires on the model's leaf.

        `path` has the probability of each node on the way to it.
        """
        entries = (self.always[number - 1] for number in matched)
        return next((entry for entry in entries if entry.fires_on(leaf, path)), None)

    def thresholds(self, models: Sequence[str], segments: Mapping[str, str]) -> Thresholds:
        """Return the probabilities below which a request goes to review.

        They are infinite if the policy waits for a certificate, and nothing stands in for it.
        """
        if self.max_error:
            found = self.learned.certificates_for(models).get(self.group_of(segments))
            if found and found.threshold is not None:
                return Thresholds(found.threshold, found.parent_threshold or inf, is_certified=True)
        stated = self.stated_threshold
        return Thresholds(stated, stated if self.parents else inf)

    def threshold(self, models: Sequence[str], segments: Mapping[str, str]) -> float:
        return self.thresholds(models, segments).leaf

    @property
    def stated_threshold(self) -> float:
        """The config's threshold for what no certificate covers."""
        if not self.max_error:
            return self.min_probability
        is_void = self.until_certified is None or self.learned.was_revoked
        return inf if is_void else self.until_certified or 0

    def __str__(self) -> str:
        rule = f"auto, from {self.configured_rule}" if self.auto else self.rule
        review = f", review below {self.min_probability:g}" if self.min_probability else ""
        if self.max_error:
            review = f", review below the threshold certified for {self.max_error * 100:g}% error"
        if self.max_error and self.until_certified is not None:
            review += f" (until there is one, below {self.until_certified:g})"
        if self.parents:
            review += ", accept a parent where no leaf is sure enough"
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
        """A fingerprint of how traffic is divided among certificates, or "" if it is not."""
        cases = [policy.when for policy in self.overrides]
        divides = [self.default.max_error_by, cases]
        return fingerprint(divides) if any(divides) else ""

    def for_segments(self, segments: Mapping[str, str]) -> ResolvedPolicy:
        """Return the first override that matches the segments, or else the default policy."""
        for policy in self.overrides:
            if policy.matches(segments):
                return policy
        return self.default

    def lowest_threshold(self, models: Sequence[str]) -> float:
        """Return the probability below which no request is accepted, whatever its segments."""
        thresholds = [policy.stated_threshold for policy in self]
        for policy in self:
            certificates = policy.learned.certificates_for(models).values()
            thresholds += [
                certificate.threshold
                for certificate in certificates
                if certificate.threshold is not None
            ]
        return min(thresholds)

    def accepts_uncertified(self, models: Sequence[str]) -> bool:
        """Return whether `until_certified` stands in for a certificate, for any of the traffic."""
        for policy in self:
            if policy.max_error and policy.stated_threshold < inf:
                certificates = policy.learned.certificates_for(models).values()
                if not certificates or any(found.threshold is None for found in certificates):
                    return True
        return False

    def with_learned(self, learned: Sequence[LearnedPolicy]) -> "PolicySet":
        pairs = zip(self, learned, strict=True)
        default, *overrides = (
            replace(policy, learned=learned_policy) for policy, learned_policy in pairs
        )
        return PolicySet(default, tuple(overrides))
