"""The predictor that routes an input through a taxonomy."""

import random
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from math import ceil, inf

from audits import trials
from audits.observations import RuleScores, score_rules
from policies.answers import TIED, Masses, best, by_node
from policies.learned import EVERYONE
from policies.questions import Questionnaire
from policies.rules import RULES, Plan, Rule, RuleResult
from policies.search import Budget
from policies.taxonomy import Node, Taxonomy
from policies.wording import Style, Wording
from service.backends.packing import accepts_question, fits
from service.config.operations import OTHER
from service.config.policy import Expand
from service.config.schema import Config
from service.engine.context import DecisionContext
from service.engine.costs import CostEstimate, Timing, cost, typical_cost
from service.engine.limits import check_limits
from service.engine.policy import ResolvedPolicy, resolve
from service.engine.predictor import Prediction, Predictor
from service.engine.session import BackendSession
from service.engine.versions import hash_versions
from service.errors import InvalidRequest, SetupError

_BRANCHES_SHOWN = 8


class Classifier(Predictor):
    """A taxonomy, put to one backend in one wording, under a policy."""

    def __init__(
        self, name: str, config: Config, taxonomy: Taxonomy, wording: Style | None = None
    ) -> None:
        """`wording` replaces the config's, for comparing the two."""
        self.name = name
        self.taxonomy = taxonomy
        self.config = config.classifiers[name]
        self.probes = self.config.probes
        self.backend_name = config.backend_name(self.config.backend)
        self.backend = backend = config.backends[self.backend_name]
        self.classifiers, self.backends = [self], [self.backend_name]
        self.wording = wording or self.config.wording
        # Tells its answers from those of other classifiers about the same input.
        self.answers_key = f"{name} in the {wording} wording" if wording else name
        self.questionnaire = Questionnaire(
            taxonomy, Wording(self.wording, backend.keys, backend.limits.option_tokens or 120)
        )
        check_limits(self.config.taxonomy, self.questionnaire, self.backend_name, backend.limits)
        self.flat_fits = accepts_question(self.questionnaire.flat, backend.limits)
        self.rules = tuple(rule for rule in RULES if rule != "flat" or self.flat_fits)
        # Without what labels add. `Snapshot.policies` has those in force.
        self.configured_policies = resolve(self.config.policy, self._backend_default())
        if any(policy.rule not in self.rules for policy in self.configured_policies):
            raise SetupError(f"{self.config.taxonomy}: {self._flat_is_too_wide()}")
        self._finalists = min(self.config.policy.finalists, backend.limits.options)
        self.versions = hash_versions(
            taxonomy.version,
            self.questionnaire.version,
            [backend.kind, backend.model, backend.temperature],
            [backend.url, backend.decimals, self._finalists, self.flat_fits],
            self.config.policy,
        )
        self.plan = cache(self._plan)

    def session(self, context: DecisionContext, time_share: float = 1) -> BackendSession:
        version = self.taxonomy.version
        return context.session(self.answers_key, self.backend_name, version, time_share)

    def group_of(self, segments: Mapping[str, str]) -> str:
        """The segment value whose certificate applies to a request."""
        dimension = self.config.policy.max_error_by
        return segments.get(dimension, OTHER) if dimension else EVERYONE

    async def predict(
        self, context: DecisionContext, rule: Rule | None = None, *, as_distribution: bool = False
    ) -> Prediction:
        """`as_distribution` opens the whole tree, and serves the top of the distribution."""
        policy, session = context.policy(self.name), self.session(context)
        rule = rule or policy.rule
        # The hard label need not be the most probable one.
        served: Rule = "marginal" if as_distribution and rule == "hard" else rule
        measured = not context.call_context.background and random.random() < policy.coherence
        plan = self.plan(served, "all" if as_distribution else policy.expand, measured)
        result = await session.decide(plan)
        if served != rule:
            # Where the two agree they give one probability, so the hard rule's threshold holds.
            hard = await session.decide(self.plan(rule, "all", False))
            rule = rule if hard.leaf is result.leaf else served
        prediction = Prediction(
            self, context, result.leaf, served, reason=None, models=session.models, result=result
        )
        prediction.opened_fully = plan.opens_everything
        prediction.warnings += session.warnings()
        self._accept_or_review(prediction, result, policy, rule)
        return prediction

    async def score(self, context: DecisionContext, gold: str | None) -> RuleScores:
        session = await self._ask_ahead(context, whole_tree=self._tree_fits)
        results = {
            rule: await session.decide(self.plan(rule, "all", rule == "marginal"))
            for rule in self.rules
        }
        return score_rules(self.questionnaire, results, session.answers(), gold)

    async def distributions(
        self, context: DecisionContext, *, whole_tree: bool
    ) -> dict[str, Masses]:
        answers = (await self._ask_ahead(context, whole_tree=whole_tree)).answers()
        found = trials.distributions(
            self.questionnaire, answers, flat=self.flat_fits, tree=whole_tree
        )
        prediction = await self.predict(context)
        if prediction.rule == "runoff":
            return found | {"served": prediction.masses}
        return found | {"served": found.get(prediction.rule, {prediction.leaf: 1.0})}

    def audit_questions(self, *, whole_tree: bool) -> int | None:
        flat = self.flat_fits and self.taxonomy.levels > 1
        if not whole_tree:
            return self.questions_per_decision() + flat
        runoff = any(policy.rule == "runoff" for policy in self.configured_policies)
        return len(self.questionnaire.by_node) + flat + runoff if self._tree_fits else None

    def questions_per_decision(self) -> int:
        """Under the costliest of its policies, without coherence."""
        costs = (self.typical_cost(one.rule, one.expand, False) for one in self.configured_policies)
        return ceil(max(cost.questions for cost in costs))

    def candidates(self, prediction: Prediction, count: int) -> Sequence[Node]:
        """A lazy search opens one branch, so other candidates come from the flat answer, if any."""
        flat, masses = self.questionnaire.flat, prediction.masses
        if answer := self.session(prediction.context).raw.get(flat.id):
            direct = by_node(flat, answer)
            masses = {leaf: max(direct[leaf], masses.get(leaf, 0)) for leaf in direct}
        return list(dict.fromkeys([prediction.leaf, *best(masses, count)]))[:count]

    def typical_cost(self, rule: Rule, expand: Expand, coherence: bool) -> CostEstimate:
        return typical_cost(self.plan(rule, expand, coherence), self.backend.limits)

    def typical_costs(self) -> dict[Rule, CostEstimate]:
        policy = self.configured_policies.default
        measured = policy.coherence > 0
        return {rule: self.typical_cost(rule, policy.expand, measured) for rule in self.rules}

    def token_costs(self, policy: ResolvedPolicy) -> dict[Rule, float]:
        """Each rule's tokens as it would be served, coherence included, for weighing the rules."""
        return {
            rule: policy.coherence * self.typical_cost(rule, policy.expand, True).tokens
            + (1 - policy.coherence) * self.typical_cost(rule, policy.expand, False).tokens
            for rule in self.rules
        }

    async def costs(self, context: DecisionContext) -> dict[Rule, CostEstimate]:
        session, expand = self.session(context), context.policy(self.name).expand
        plans = {rule: self.plan(rule, expand, False) for rule in self.rules}
        for plan in plans.values():
            await session.decide(plan)
        answers = session.answers()
        return {
            rule: cost(plan, self.backend.limits, lambda question: answers[question.id])
            for rule, plan in plans.items()
        }

    async def time_one_rule(self, context: DecisionContext, turn: int) -> Timing | None:
        if (session := self.session(context)).raw:
            return None
        rule = self.rules[turn % len(self.rules)]
        await session.decide(self.plan(rule, context.policy(self.name).expand, False))
        return Timing(rule, context.usage.input_tokens or None, session.waited)

    def describe(self) -> Iterator[str]:
        taxonomy = self.taxonomy
        yield (
            f"{len(taxonomy.leaves):,} leaves among {len(taxonomy.nodes):,} nodes, "
            f"{max(len(leaf.path) for leaf in taxonomy.leaves)} deep, "
            f"{max(len(node.children) for node in taxonomy.branching_nodes)} at the widest"
        )
        shown = [f"{b.name} ({b.stop - b.start})" for b in taxonomy.branches[:_BRANCHES_SHOWN]]
        yield f"top level: {', '.join(shown)}{', …' if taxonomy.branches[_BRANCHES_SHOWN:] else ''}"
        yield f'backend "{self.backend_name}" ({self.backend.kind}), wording {self.wording}'
        yield from (f"{policy.applies}: {policy}" for policy in self.configured_policies)
        if not self.flat_fits:
            yield "the flat question doesn't fit, so coherence is measured among finalists"
        if self.configured_policies.default.expand == "all" and not self._tree_fits:
            yield "the tree is over the question budget, so it is searched as needed"

    @property
    def _tree_fits(self) -> bool:
        return self.plan("marginal", "all", True).tree_fits

    async def _ask_ahead(self, context: DecisionContext, *, whole_tree: bool) -> BackendSession:
        """Ask in one round what the rules would ask in several."""
        session, flat = self.session(context), self.flat_fits
        await session.ask(self.questionnaire.first_round(flat=flat, tree=whole_tree))
        return session

    def _accept_or_review(
        self, prediction: Prediction, result: RuleResult, policy: ResolvedPolicy, rule: Rule
    ) -> None:
        """A certificate holds for one rule, one model version and one group, and nothing else."""
        context, threshold = prediction.context, policy.min_probability
        if policy.max_error and rule != policy.rule:
            threshold = inf
            prediction.warnings.append(f'no threshold is certified for rule "{rule}"')
        elif policy.max_error:
            group = self.group_of(context.segments)
            certificate = policy.learned.certificate(prediction.model, group)
            if certificate and certificate.threshold is not None:
                threshold = certificate.threshold
            else:
                threshold, prediction.uncertified = inf, True
                warning = f"no threshold is certified yet; see /classifiers/{self.name}"
                prediction.warnings.append(warning)
        if self.session(context).truncated:
            prediction.reason = "truncated"
        elif result.probability < threshold * TIED:
            prediction.reason = "uncertified" if threshold == inf else "low_probability"

    def _plan(self, rule: Rule, expand: Expand, coherence: bool) -> Plan:
        if rule not in self.rules:
            raise InvalidRequest(self._flat_is_too_wide())
        budget = self.config.policy.budget
        return Plan(
            self.questionnaire,
            rule,
            expand_all=expand == "all",
            measure_coherence=coherence,
            flat_fits=self.flat_fits,
            finalists=self._finalists,
            budget=Budget(budget.questions, budget.rounds),
        )

    def _backend_default(self) -> ResolvedPolicy:
        capabilities, limits = self.backend.capabilities, self.backend.limits
        everything = self.questionnaire.first_round(flat=self.flat_fits, tree=True)
        return ResolvedPolicy(
            "flat" if capabilities.prefers_flat and self.flat_fits else "marginal",
            "all" if capabilities.parallel_questions and fits(everything, limits) else "needed",
        )

    def _flat_is_too_wide(self) -> str:
        return (
            f'rule "flat" asks about all {len(self.taxonomy.leaves):,} labels of classifier '
            f'"{self.name}" at once, which is over the limits of backend "{self.backend_name}" '
            f'({self.backend.limits.options} options); use "marginal" or "runoff"'
        )
