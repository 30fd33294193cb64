"""The one interface of classifiers, gates and chains."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf
from pathlib import Path
from typing import Any

from audits.evidence.subject import Scoring
from audits.observations import Pick, RuleScores
from policies.acceptance import Always, Thresholds, parents_of
from policies.answers import TIED, Masses, best
from policies.coherence import Coherence
from policies.inputs import Doubt, text_key
from policies.models import name_models
from policies.pipelines import PipelineKind, StepResult
from policies.policy import PolicySet, ResolvedPolicy
from policies.rules import Rule, RuleResult
from policies.taxonomy import Node, Taxonomy
from policies.variant import Variant
from service.domain.decisions import Action, Input, Reason, StudentNote
from service.domain.inputs import Fields, named_fields, text_of, whole_text
from service.domain.versions import Versions
from service.engine.classifier_setup import ClassifierSetup
from service.engine.context import DecisionContext
from service.engine.costs import CostEstimate, Costs, Timing
from service.errors import InputRefused, InvalidRequest


@dataclass(slots=True)
class Prediction:
    """What a predictor says about one input, and whether that may be acted on."""

    predictor: "Predictor"
    context: DecisionContext
    # The model's pick. It is the taxonomy's root if the backend refused, or was not asked.
    leaf: Node
    rule: Rule | PipelineKind
    # Why the prediction is not accepted, or None if it is accepted.
    reason: Reason | None
    models: Sequence[str]
    # The rule's result. It is None for gates, and if the backend refused the input.
    result: RuleResult | None = None
    warnings: list[str] = field(default_factory=list)
    # True if no threshold is certified, so that every decision under this policy goes to review.
    uncertified: bool = False
    # True if the plan was to open the whole tree, which was settled before any answer was seen.
    opened_fully: bool = False
    steps: list[StepResult] | None = None
    answered_by: str | None = None
    # Any doubt about the input. It is recorded even if the policy ignores it.
    doubt: Doubt | None = None
    # If the input is ambiguous, the leaves that its parts point to, with their probabilities.
    matters: Masses = field(default_factory=dict)
    # True if the input is off topic, and the policy rejects such inputs without review.
    rejected: bool = False
    # The nodes whose questions were too wide for the backend, and were asked in groups.
    split: Sequence[str] = ()
    student: StudentNote | None = None
    # The student's name, if it answered. `models` then has the version of its teacher.
    student_model: str | None = None
    # The parent that is accepted in place of the leaf, with its probability.
    parent: tuple[Node, float] | None = None
    # The entries of `always` whose conditions on the request hold, and the one that fired.
    matched: list[int] = field(default_factory=list)
    fired: Always | None = None
    # The threshold that it was held to, and whether a certificate gave that.
    threshold: float | None = None
    is_certified: bool = False

    @property
    def node(self) -> Node:
        """What is served: the label of an entry of `always`, a parent, or else the model's leaf."""
        if self.fired and self.fired.label:
            return self.fired.label
        return self.parent[0] if self.parent else self.leaf

    @property
    def text_read(self) -> str:
        return self.predictor.text_read(self.context.model_input.value)

    @property
    def text_to_review(self) -> str:
        return self.predictor.text_to_review(self.context.model_input.value)

    @property
    def label(self) -> str | None:
        return self.node.name if self.node.path else None

    @property
    def is_leaf(self) -> bool:
        return not self.parent

    @property
    def certified(self) -> bool:
        return self.is_certified and self.accepted

    @property
    def accepted(self) -> bool:
        return self.reason is None

    @property
    def action(self) -> Action:
        return "accept" if self.accepted else "reject" if self.rejected else "review"

    @property
    def model(self) -> str:
        if self.fired and not self.result:
            return ""
        return self.student_model or self.predictor.model_name(self.models)

    @property
    def probability(self) -> float | None:
        if self.fired and self.fired.label:
            return 1.0
        return self.parent[1] if self.parent else self.result.probability if self.result else None

    @property
    def path_probabilities(self) -> list[float]:
        if self.fired and self.fired.label:
            return [1.0] * len(self.node.path)
        return self.result.path_probabilities[: len(self.node.path)] if self.result else []

    @property
    def coherence(self) -> Coherence | None:
        return self.result.coherence if self.result else None

    @property
    def masses(self) -> Masses:
        is_ruled = self.fired and self.fired.label
        return self.result.masses if self.result and not is_ruled else {self.node: 1.0}

    def alternatives(self, count: int) -> Masses:
        """Return the next best leaves, or all the other leaves that an ambiguous input is about."""
        if self.parent:
            return {
                leaf: self.masses[leaf] for leaf in best(self.masses, count) if self.masses[leaf]
            }
        if self.fired and self.fired.label:
            return {}
        if not self.matters:
            return self.result.alternatives(count) if self.result else {}
        # A lazy search gives no probability to a leaf in a branch that it left closed.
        masses = {leaf: self.masses.get(leaf) or mass for leaf, mass in self.matters.items()}
        return {leaf: masses[leaf] for leaf in best(masses, len(masses)) if leaf is not self.leaf}

    def fire(self, entry: Always) -> None:
        """Let an entry of `always` give the label, or send the prediction to review."""
        self.fired = entry
        if entry.label:
            self.answered_by = "rule"
        else:
            self.reason, self.rejected = "rule", False

    def hold_to(self, thresholds: Thresholds, policy_of: str) -> None:
        """Send the prediction to review unless its leaf, or else a parent, is sure enough.

        An infinite threshold means that none is certified. `policy_of` names the classifier or
        pipeline that the threshold belongs to, for the warning.
        """
        threshold, self.is_certified = thresholds.leaf, thresholds.is_certified
        if not (self.reason or self.fired) and self.result and thresholds.parent < inf:
            parents = parents_of(self.predictor.taxonomy, self.leaf, self.result.path_probabilities)
            self.parent = thresholds.parent_for(self.result.probability, parents)
            threshold = thresholds.parent if self.parent else threshold
        self.threshold = threshold if 0 < threshold < inf else None
        if threshold == inf:
            # Until a threshold is certified, even off-topic inputs are reviewed, so that the labels
            # are a sample of all the traffic.
            self.uncertified, self.rejected = True, False
            self.warnings.append(f"no threshold is certified yet; see /classifiers/{policy_of}")
        if not self.reason and (self.probability or 0) < threshold * TIED:
            self.reason = "uncertified" if self.uncertified else "low_probability"

    def without_parent(self) -> "Prediction":
        """Return the prediction for a caller that takes only leaves."""
        return replace(self, parent=None, reason="low_probability") if self.parent else self

    @property
    def scores(self) -> RuleScores:
        """The scores of the one rule that was applied, or of a pipeline's steps."""
        if self.steps is not None:
            return RuleScores(coherence=self.coherence, steps=self.steps)
        if not self.result:
            return RuleScores(matched=self.matched)
        taxonomy = self.predictor.taxonomy
        pick, pool = Pick.of(taxonomy, self.result), self.result.pool
        if self.student_model:
            return RuleScores(student=pick, matched=self.matched)
        picks = {str(self.rule): pick}
        scores = RuleScores(
            picks, self.coherence, doubt=self.doubt, pool=pool, matched=self.matched
        )
        if self.student and self.student.held_back:
            path, probability = self.student.held_back
            scores.student = Pick(taxonomy.label(taxonomy.leaf(path)), probability)
        return scores


class Predictor(ABC):
    """Whatever `/classify` can be asked for by name. It never changes once it is built.

    The defaults here suit a pipeline, which has no rules of its own to compare.
    """

    name: str
    # The taxonomy holds every label that the predictor can give.
    taxonomy: Taxonomy
    variant: Variant
    # The policy settings that differ from their defaults.
    policy_settings: Mapping[str, Any] = {}
    scoring: Scoring
    probes: Path | None
    # The classifiers that the predictor asks. A classifier lists only itself.
    classifiers: Sequence[ClassifierSetup]
    # The names of the backends that the predictor asks.
    backends: Sequence[str]
    # The policies as configured, without what was learned from labels. The policies in force are in
    # `Snapshot.policies`.
    configured_policies = PolicySet(ResolvedPolicy(), ())
    # The kind of pipeline, or None for a classifier.
    pipeline: PipelineKind | None = None
    steps: Sequence[str] = ()
    # A description of when each gate should pass, by the gate's name.
    gates: Mapping[str, str] = {}

    @abstractmethod
    async def predict(self, context: DecisionContext, rule: Rule | None = None) -> Prediction:
        """Return the prediction for the context's input. `rule` overrides the rule in force."""

    @abstractmethod
    def describe(self) -> Iterable[str]:
        """Return the lines that describe this predictor in `branchwise check`."""

    @property
    @abstractmethod
    def costs(self) -> Costs: ...

    async def decide(self, context: DecisionContext, rule: Rule | None = None) -> Prediction:
        """Return the prediction for a caller. An input that the backend refuses goes to review."""
        try:
            return await self.predict(context, rule)
        except InputRefused as refusal:
            return self.refused(context, rule, refusal)

    def refused(
        self, context: DecisionContext, rule: Rule | None, refusal: InputRefused
    ) -> Prediction:
        applied = self.pipeline or rule or context.policy(self.name).rule
        root, warnings = self.taxonomy.root, [str(refusal)]
        return Prediction(
            self, context, root, applied, "refused", context.models, warnings=warnings
        )

    @property
    def trained_model(self) -> str:
        """The ids of the models that it uses which were trained on stored inputs, if any."""
        return "+".join(step.trained.model for step in self.classifiers if step.trained)

    @cached_property
    def versions(self) -> Versions:
        return Versions.of(self.variant, self.policy_settings)

    @cached_property
    def example_keys(self) -> frozenset[str]:
        """The `text_key` of every input that the predictor was given as an example."""
        return frozenset[str]().union(
            *(classifier.taxonomy.example_keys for classifier in self.classifiers)
        )

    @cached_property
    def seen_keys(self) -> frozenset[str]:
        """The `text_key` of every example and training input, which can't be used for testing."""
        return self.example_keys.union(
            *(classifier.trained_keys for classifier in self.classifiers)
        )

    @cached_property
    def readings(self) -> Sequence[Fields]:
        """Each different `read` among its classifiers."""
        return [*dict.fromkeys(classifier.config.read for classifier in self.classifiers)]

    def text_read(self, value: Input) -> str:
        """Return all that the predictor reads of an input. Inputs that agree in it count once."""
        texts = dict.fromkeys(text_of(value, fields) for fields in self.readings)
        return "\n".join(filter(None, texts))

    def text_to_review(self, value: Input) -> str:
        """Return all that a reviewer's label may rest on. Inputs that agree in it share a label.

        Any turn of a conversation, even an image or a tool's result, can change what it means.
        """
        return "\n".join(whole_text(named_fields(value, fields)) for fields in self.readings)

    def keys_of(self, value: Input) -> set[str]:
        """Return the `text_key` of what each classifier reads, to look for in `seen_keys`."""
        return {text_key(text_of(value, fields)) for fields in self.readings}

    def has_seen(self, value: Input) -> bool:
        """Tell whether any of its models was given what it reads of this input to learn from."""
        return not self.seen_keys.isdisjoint(self.keys_of(value))

    def model_name(self, models: Sequence[str]) -> str:
        """Return a readable name for these model versions.

        An encoder's name is followed by the id of the weights that were trained on top of it, so
        that the name changes whenever the weights do.
        """
        weights = [
            f"+{(step.trained.id if step.trained else step.base_variant)[:8]}"
            for step in self.classifiers
            if step.learns and models
        ]
        return name_models(models) + "".join(weights)

    def warnings(self) -> Iterable[str]:
        """Return warnings about settings that are valid, but probably not intended."""
        return ()

    async def score(self, context: DecisionContext, gold: str | None) -> RuleScores:
        """Ask any unanswered questions, and return the result of every rule or step."""
        return RuleScores(steps=(await self.predict(context)).steps or [])

    async def replay(self, context: DecisionContext) -> RuleScores:
        """Return the scores that a certificate needs for the rule in force."""
        return (await self.predict(context)).scores

    async def distributions(
        self, context: DecisionContext, *, whole_tree: bool
    ) -> dict[str, Masses]:
        """Return the distributions that an audit compares between runs, by name.

        By default there is only `served`, which gives all the probability to the served label.
        """
        prediction = await self.predict(context)
        return {"served": {self.taxonomy.leaf(prediction.node.path): 1.0}}

    def candidates(self, prediction: Prediction, count: int) -> Sequence[Node]:
        """Return the labels to offer a reviewer, the likeliest first."""
        leaves = [prediction.leaf, *prediction.matters, *best(prediction.masses, count)]
        return list(dict.fromkeys(leaves))[:count]

    async def measure_costs(self, context: DecisionContext) -> dict[Rule, CostEstimate]:
        """Return what each rule would cost for this input if it ran alone, without coherence."""
        return {}

    async def time_one_rule(self, context: DecisionContext, turn: int) -> Timing | None:
        """Run one rule alone, and return its timing. `turn` picks the rule, in rotation.

        Return None if there are no rules, or if questions about the input are already answered.
        """
        return None

    def _refuse(self, rule: Rule | None) -> None:
        """Raise `InvalidRequest` if the caller named a rule, which a pipeline can't apply."""
        if rule:
            raise InvalidRequest(f'"{self.name}" is a pipeline, whose steps have their own rules')
