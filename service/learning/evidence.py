"""Loading what the evidence core needs: a variant's items, its traffic and its settings."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from audits.evidence.conclude import Evidence
from audits.evidence.erased import Erasures
from audits.evidence.items import LabelledItem, Reading, Reference
from audits.evidence.state import Standing
from audits.evidence.subject import Subject
from audits.observations import NONE_OF_THESE, Pick, RuleScores
from policies.answers import normalise
from policies.inputs import text_key
from policies.models import same_models
from policies.pooling import Pool
from policies.rules import RuleResult, advance
from service.config.schema import Config
from service.decisions.summaries import count_bands, read_summaries
from service.domain.decisions import WAITING, Decision
from service.domain.labels import Feedback, Record, StoredPrediction
from service.domain.review import AdoptedFile
from service.domain.versions import Versions
from service.engine.classifier_costs import ClassifierCosts
from service.engine.predictor import Predictor
from service.learning.erased_draws import erasures_of, read_erased_draws, served_by
from service.learning.observing import slices_of
from service.migrations.former_versions import KnownVersions, read_adopted
from service.store import index
from service.store.base import Store
from service.store.decisions import read_decisions, with_labels
from service.store.label_maps import LabelMaps
from service.store.layout import STANDINGS

_TRAFFIC_SECONDS = 7 * 86400


@dataclass(frozen=True, slots=True)
class StoredItems:
    """One variant's items, and the stored records that they came from."""

    predictor: Predictor
    known: KnownVersions
    # The items are ordered oldest first.
    items: list[LabelledItem]
    # The records are keyed by id. Their inputs and answers have been dropped.
    records: Mapping[str, Record]
    erasures: Erasures
    # By id: what served each erased draw.
    erased_versions: Mapping[str, Versions]

    def models(self, heard: Sequence[str] = ()) -> tuple[str, ...]:
        """Return the model versions that are answering now.

        `heard` holds the versions that the backends last answered with. If it does not cover every
        backend, the versions come from the latest stored readings that agree with it.
        """
        if len(heard) >= len(self.predictor.backends):
            return tuple(dict.fromkeys(heard))
        dated = [
            (reading.made, reading.models)
            for item in self.items
            for reading in item.readings
            if same_models(reading.models, heard)
        ]
        _, newest = max(dated, default=(0, ()))
        # A chain's decision names only the steps that it reached, so look for a reading that names
        # the newest versions and as many others as possible.
        fuller = [pair for pair in dated if set(newest) <= set(pair[1])]
        _, fullest = max(fuller, key=lambda pair: (len(pair[1]), pair[0]), default=(0, ()))
        return max(tuple(dict.fromkeys(heard)), fullest, key=len)

    async def evidence(self, store: Store, heard: Sequence[str] = ()) -> Evidence:
        """Return the items with the last week's traffic and the standing."""
        name, models, now = self.predictor.name, self.models(heard), time.time()
        summaries = (
            summary
            async for summary in read_summaries(store, name, now - _TRAFFIC_SECONDS, now)
            if self.known.updated(summary.source.versions).edition == self.known.present.edition
            and all(set(versions) <= set(models) for _, versions in summary.source.models)
        )
        standing = await STANDINGS.get(store, name) or Standing()
        return Evidence(self.items, models, await count_bands(summaries), standing, self.erasures)


async def read_items(
    store: Store, predictor: Predictor, sources: Sequence[str] = ()
) -> StoredItems:
    """Read the items of the predictor's decisions, or of the decisions of the named `sources`."""
    known, items, records = await KnownVersions.read(store, predictor), [], {}
    for source in sources or [predictor.name]:
        # The labelled pool is read last, so that a decision which is labelled meanwhile is not
        # missed.
        pools = [index.pool(source, kind) for kind in (*WAITING, index.EXPIRED, index.LABELLED)]
        ids = {key for pool in pools async for key in index.tagged(store, [pool])}
        maps = LabelMaps(store, source, predictor.taxonomy)
        async for decisions in read_decisions(store, sorted(ids)):
            comparable = [
                decision for decision in decisions if _has_same_gates(decision, predictor)
            ]
            for record in await with_labels(store, comparable):
                items.append(await _item(record, predictor, maps, known))
                record.decision.input, record.decision.raw_answers, record.predictions = (
                    None,
                    {},
                    (),
                )
                records[record.id] = record
    items.sort(key=lambda item: item.id)
    adopted = await read_adopted(store, predictor, known)
    # Erased draws are read last, so that a draw which is erased meanwhile is not missed.
    erased = await read_erased_draws(store, predictor.name)
    return StoredItems(
        predictor,
        known,
        [*(_rows_of(adopted) if adopted else ()), *items],
        records,
        await erasures_of(store, erased, items, predictor, known),
        {key: kept.versions for key, kept in erased.items()},
    )


def subject_of(predictor: Predictor, config: Config, *, is_proposal: bool = False) -> Subject:
    """Return the predictor's taxonomy, policies, costs and budgets, for the evidence core."""
    policies, steps = predictor.configured_policies, predictor.classifiers
    return Subject(
        predictor.taxonomy,
        policies,
        predictor.scoring,
        config.segments,
        rule_costs={
            policy.number: ClassifierCosts(steps[0]).tokens(policy)
            for policy in policies
            if policy.auto
        },
        margin=steps[0].config.policy.margin if steps else 0,
        replay_cost=predictor.costs.replay_questions(),
        replay_budget=config.replay.questions,
        completions=config.audits.completions,
        trained_model=predictor.trained_model,
        is_proposal=is_proposal,
    )


def reading_of(prediction: StoredPrediction, record: Record) -> Reading:
    """Convert a prediction that a job stored into a `Reading` for the evidence core."""
    scores = prediction.scores
    is_scored = record.testimony is not None and prediction.scored_against == record.testimony.time
    if not is_scored:
        picks = {rule: replace(pick, brier=None) for rule, pick in scores.picks.items()}
        scores = replace(scores, picks=picks, gold_shift=None)
    return Reading(
        prediction.models,
        scores,
        prediction.truncated,
        is_scored=is_scored,
        failures=prediction.failures if prediction.failed else 0,
        made=prediction.made,
    )


async def _item(
    record: Record, predictor: Predictor, maps: LabelMaps, known: KnownVersions
) -> LabelledItem:
    """Convert a stored record into an item, with its label and this variant's readings."""
    decision, feedback, draw = record.decision, record.testimony, record.review
    key = draw.text_key if draw else None
    step_keys, has_input = [key], decision.input is not None
    # The text key is computed only for an item that has feedback or has had its turn in the queue.
    # The other items only count how many were drawn, and there can be very many of them.
    if decision.input is not None and (record.feedback or (draw and draw.turn)):
        # An edit of `read` can leave nothing of an older input to ask about.
        text = predictor.text_read(decision.input)
        key, has_input = text_key(text) if text else None, bool(text)
        step_keys = [*predictor.keys_of(decision.input)] if predictor.pipeline else [key]

    async def label_of(feedback: Feedback) -> str | None:
        truth = await maps.truth(decision, feedback)
        return None if truth is None else _label(predictor, truth) if truth else NONE_OF_THESE

    # Every orphan needs a new label, so its later one was not picked for the outcome, and counts.
    if feedback and feedback is not record.feedback and await label_of(feedback) is None:
        feedback = record.feedback
    reference = None
    if feedback and record.label:
        was_asked_for = bool(draw and draw.turn and draw.turn <= feedback.time.timestamp())
        label, is_confirmed = await label_of(feedback), record.label.is_confirmed
        reference = Reference(label, feedback.gates, was_asked_for, is_confirmed)
    correction = record.feedback if record.feedback is not feedback else None
    is_served = known.is_this_variant(decision.versions)
    readings = [
        reading_of(prediction, record)
        for prediction in record.predictions
        if prediction.variant in known.variants and (prediction.variant or is_served)
    ]
    if is_served and (served := _served_reading(decision, predictor)):
        readings.append(served)
    return LabelledItem(
        decision.id,
        key or decision.id,
        decision.time.timestamp(),
        decision.segments,
        draw,
        reference,
        readings,
        was_accepted=decision.action == "accept",
        was_certified=decision.certified,
        was_right=feedback is not None and await maps.was_right(decision, feedback),
        served_probability=decision.probability or 0,
        served_by=served_by(decision.versions, decision.models.values()),
        slices=slices_of(decision),
        has_input=has_input,
        is_expired=decision.expired,
        is_example=not predictor.example_keys.isdisjoint(step_keys),
        is_seen=not predictor.seen_keys.isdisjoint(step_keys),
        source="traffic" if decision.classifier == predictor.name else "borrowed",
        correction=await label_of(correction) if correction else None,
    )


def _served_reading(decision: Decision, predictor: Predictor) -> Reading | None:
    """Return what was served for a decision, as a `Reading`.

    Return None if the model changed during the decision or gave no answer, since such a decision
    can't count towards a certificate.
    """
    raw_answers, steps = decision.raw_answers.values(), decision.steps or []
    backends = {step.name: step.backend_name for step in predictor.classifiers}
    versions = {(backends.get(key, key), raw.model) for key, raw in decision.raw_answers.items()}
    changed = len(versions) > len(dict(versions)) or any(raw.later_models for raw in raw_answers)
    if decision.always and not raw_answers:
        scores = RuleScores(matched=decision.matched)
        return Reading((), scores, is_served=True, made=decision.time.timestamp())
    if changed or not decision.label or any(step.error for step in steps):
        return None
    pick = Pick(_label(predictor, decision.leaf_path), decision.probability)
    if model_pick := decision.model_pick:
        pick.probability, pick.path = (
            model_pick.path_probabilities[-1],
            model_pick.path_probabilities,
        )
    doubt = None if steps else next((raw.doubt for raw in raw_answers if raw.doubt), None)
    doubt = "out_of_scope" if decision.reason == "out_of_scope" else doubt
    if decision.student and decision.student.answers:
        scores = RuleScores(student=pick, matched=decision.matched)
    else:
        picks = {} if steps else {decision.rule: pick}
        scores = RuleScores(
            picks, decision.backend_coherence, steps=steps, doubt=doubt, matched=decision.matched
        )
        if decision.student and decision.student.held_back:
            path, probability = decision.student.held_back
            scores.student = Pick(_label(predictor, path), probability)
        if decision.rule == "pooled" and not steps:
            scores.pool = _pool_of(decision, predictor)
    return Reading(
        tuple(dict.fromkeys(raw.model for raw in raw_answers)),
        scores,
        truncated=any(raw.truncated for raw in raw_answers),
        is_served=True,
        made=decision.time.timestamp(),
    )


def _pool_of(decision: Decision, predictor: Predictor) -> Pool | None:
    """Return the pool of a decision's answers, or None if they are no longer stored."""
    (raw,), (classifier,) = decision.raw_answers.values(), predictor.classifiers
    answers = {question: normalise(answer) for question, answer in raw.answers.items()}
    result = advance(classifier.plan("pooled", "needed", False), answers, 0)
    return result.pool if isinstance(result, RuleResult) else None


def _rows_of(adopted: AdoptedFile) -> list[LabelledItem]:
    """Return the scored rows of an adopted evaluation file as labelled items."""
    return [
        LabelledItem(
            row.ref,
            adopted.repeats.get(row.ref, row.ref),
            adopted.adopted,
            row.slices,
            reference=Reference(row.gold),
            readings=[Reading((adopted.model,), row.rule_scores)],
            has_input=False,
            source="file",
        )
        for row in adopted.observations
        if row.rule_scores
    ]


def _has_same_gates(decision: Decision, predictor: Predictor) -> bool:
    """Return whether the decision went through the same gates as the predictor has now.

    Under other gates, the label "pass" would mean something else.
    """
    gates = {step.name for step in decision.steps or () if decision.rule == "all"}
    return gates == predictor.gates.keys()


def _label(predictor: Predictor, path: Sequence[str]) -> str:
    return predictor.taxonomy.label(predictor.taxonomy.leaf(path))
