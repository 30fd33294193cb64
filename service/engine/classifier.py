"""A taxonomy, a wording and a policy, checked against a backend's limits."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache

from policies.learned import EVERYONE, LearnedPolicy
from policies.questions import Questionnaire
from policies.rules import RULES, Plan, Rule
from policies.search import Budget
from policies.taxonomy import Taxonomy, fingerprint
from policies.wording import Style, Wording
from service.backends.packing import accepts_question, fits
from service.config.operations import OTHER
from service.config.policy import Expand, Policy, Routing
from service.config.schema import Config
from service.errors import InvalidRequest, SetupError
from service.store.layout import Versions


@dataclass(frozen=True, slots=True)
class ResolvedPolicy:
    """The policy in force for one request, with no setting left open."""

    # 0 for the policy's default, and then a number for each override.
    number: int
    # Under `auto`, the rule to serve until labels show a better one.
    rule: Rule
    auto: bool
    expand: Expand
    coherence: float
    min_probability: float
    max_error: float | None


def versions(
    taxonomy: str, wording: str, backend: object, policy: Policy, server: object
) -> Versions:
    setup = fingerprint([taxonomy, wording, backend])
    whole = policy.model_dump(exclude_defaults=True)
    # Tuning these changes no label, so it must not cost the evidence that has been gathered.
    tuning = dict.fromkeys(["coherence", "expand", "min_probability"], True)
    routing = policy.model_dump(
        exclude_defaults=True, exclude={**tuning, "overrides": {"__all__": tuning}}
    )
    variant = fingerprint([setup, server, policy.finalists, policy.budget.model_dump()])
    edition = fingerprint([setup, routing])
    return Versions(taxonomy, wording, fingerprint(whole), setup, edition, variant)


class Classifier:
    def __init__(
        self, name: str, config: Config, taxonomy: Taxonomy, wording: Style | None = None
    ) -> None:
        self.name = name
        # Names its answers among those of a case.
        self.source = f"{name} in the {wording} wording" if wording else name
        self.config = config.classifiers[name]
        self.backend_name = config.backend_name(self.config.backend)
        self.backend = config.backends[self.backend_name]
        self.taxonomy = taxonomy
        self.wording = wording or self.config.wording
        limits = self.backend.limits
        self.questionnaire = Questionnaire(
            self.taxonomy, Wording(self.wording, self.backend.keys, limits.option_tokens or 120)
        )
        self.flat_fits = accepts_question(self.questionnaire.flat, limits)
        self.rules = tuple(rule for rule in RULES if rule != "flat" or self.flat_fits)
        self._check_limits()
        policy = self.config.policy
        self._finalists = min(policy.finalists, limits.options)
        self._usual = self._backend_policy()
        self.default_policy = self._resolve(0, policy, self._usual)
        self.overrides = [
            (override, self._resolve(number, override, self.default_policy))
            for number, override in enumerate(policy.overrides, 1)
        ]
        self.policies = [self.default_policy, *(policy for _, policy in self.overrides)]
        self.versions = versions(
            self.taxonomy.version,
            self.questionnaire.version,
            [self.backend.kind, self.backend.model, self.backend.temperature],
            policy,
            [self.backend.url, self.backend.decimals, self._finalists, self.flat_fits],
        )
        self.unwatched_after = config.review.unwatched_after
        self.probes = self.config.probes
        self.classifiers = [self]
        self.plan = cache(self._plan)
        # What labels have established for each route, as the store last told us.
        self.learned_policies = [LearnedPolicy()] * len(self.policies)

    def policy(self, segments: Mapping[str, str]) -> ResolvedPolicy:
        """The first override that matches wins."""
        for override, policy in self.overrides:
            if override.matches(segments):
                return policy
        return self.default_policy

    def rule_for(self, policy: ResolvedPolicy) -> Rule:
        choice = self.learned_policies[policy.number].choice
        return choice.rule if choice else policy.rule

    def group_of(self, segments: Mapping[str, str]) -> str:
        """Whose certificate a request comes under."""
        dimension = self.config.policy.max_error_by
        return segments.get(dimension, OTHER) if dimension else EVERYONE

    def describe(self, policy: ResolvedPolicy) -> str:
        return f"when {self.overrides[policy.number - 1][0]}" if policy.number else "by default"

    def _plan(self, rule: Rule, expand: Expand, coherence: bool) -> Plan:
        if rule not in self.rules:
            raise InvalidRequest(self._flat_is_too_wide())
        policy = self.config.policy
        return Plan(
            self.questionnaire,
            rule,
            expand_all=expand == "all",
            measure_coherence=coherence,
            flat_fits=self.flat_fits,
            finalists=self._finalists,
            budget=Budget(policy.budget.questions, policy.budget.rounds),
        )

    def _backend_policy(self) -> ResolvedPolicy:
        """Splitting the question costs Jev accuracy, while more questions cost it no time."""
        jev = self.backend.kind == "jev"
        everything = [
            *self.questionnaire.by_node.values(),
            *[self.questionnaire.flat][: self.flat_fits],
        ]
        return ResolvedPolicy(
            number=0,
            auto=False,
            max_error=None,
            rule="flat" if jev and self.flat_fits else "marginal",
            expand="all" if jev and fits(everything, self.backend.limits) else "needed",
            coherence=1.0,
            min_probability=0.0,
        )

    def _resolve(self, number: int, routing: Routing, base: ResolvedPolicy) -> ResolvedPolicy:
        if routing.rule == "flat" and not self.flat_fits:
            raise SetupError(f"{self.config.taxonomy}: {self._flat_is_too_wide()}")
        given = routing.model_dump(include=set(Routing.model_fields), exclude_none=True)
        if routing.rule:
            auto = routing.rule == "auto"
            given |= {"auto": auto, "rule": self._usual.rule if auto else routing.rule}
        if routing.min_probability is not None:
            given["max_error"] = None
        return replace(base, number=number, **given)

    def _check_limits(self) -> None:
        limits, backend = self.backend.limits, f'backend "{self.backend_name}"'
        for node, question in self.questionnaire.by_node.items():
            if not accepts_question(question, limits):
                where = f'"{node}"' if node.path else "the top level"
                size = (
                    f"has {len(node.children)} children, but {backend} takes {limits.options}"
                    if len(node.children) > limits.options
                    else f"needs about {question.tokens:,} tokens, more than {backend} takes"
                )
                raise SetupError(
                    f"{self.config.taxonomy}: {where} {size}; split it into smaller groups, "
                    "or raise the backend's limits if it takes more"
                )
        for node, option in self.questionnaire.options.items():
            if limits.option_tokens and option.tokens > limits.option_tokens:
                raise SetupError(
                    f'{self.config.taxonomy}: "{node}" and its description make about '
                    f"{option.tokens} tokens, and {backend} reads only the first "
                    f"{limits.option_tokens}; shorten the description"
                )

    def _flat_is_too_wide(self) -> str:
        return (
            f'rule "flat" asks about all {len(self.taxonomy.leaves):,} labels of classifier '
            f'"{self.name}" at once, which is over the limits of backend "{self.backend_name}" '
            f'({self.backend.limits.options} options); use "marginal" or "runoff"'
        )
