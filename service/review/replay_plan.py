"""Which labelled inputs a variant has yet to be asked about, and which the budget leaves out."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from service.config.schema import Config
from service.domain.labels import StoredPrediction
from service.domain.review import ReplayProgress, ReplayState
from service.engine.policy import PolicySet
from service.engine.predictor import Predictor
from service.review.evidence import Evidence
from service.review.samples import is_uniform
from service.review.weighing import output_of

_HOUR, _DAY = 3600, 86400
# A model that is unsure opens more of the tree than the estimate allows for.
_COST_MARGIN = 1.25


@dataclass(slots=True)
class ReplayPlan:
    """What is to be asked, each list in its order."""

    state: ReplayState
    # Those with no prediction for the rule in force. They are asked within the budget.
    replays: list[Evidence]
    # Those that need every rule or step scored, to choose a rule or certify a chain.
    backfills: list[Evidence]
    # Reports compare the rules on spot checks. Nothing served needs that, so it is rationed.
    rationed: list[Evidence]
    # When to look again, if more are waiting for the next hour's ration or the next day's budget.
    resume_at: float | None

    @property
    def has_work(self) -> bool:
        return bool(self.replays or self.backfills or self.rationed)

    @property
    def finished(self) -> bool:
        return self.state.progress.finished


def inputs_within_budget(config: Config, predictor: Predictor) -> int:
    return int(config.replay.questions / predictor.costs.replay_questions() / _COST_MARGIN)


def plan_replay(
    config: Config,
    predictor: Predictor,
    policies: PolicySet,
    evidence: Sequence[Evidence],
    models: Sequence[str],
    state: ReplayState | None,
) -> ReplayPlan:
    state = state or ReplayState()
    left_out, missing, incomplete, done = Counter[str](), [], [], 0
    for one in evidence:
        if not (one.record.feedback or (one.is_admitted and is_uniform(one, predictor))):
            continue
        prediction, served = one.prediction(models), one.was_served_by(models)
        failed = any(own.failed for own in _asked(one, models))
        if prediction and output_of(one, predictor, policies, models):
            done += not served
            scored = predictor.is_complete(prediction.scores)
            if (
                one.counts
                and one.has_input
                and not (failed or (scored and _is_current(one, models)))
            ):
                incomplete.append((one, scored))
        elif failed or not one.has_input:
            left_out["failed" if failed else "no_input"] += 1
        elif one.is_seen:
            left_out["example" if one.is_example else "trained"] += 1
        else:
            missing.append((_rank(one, predictor), one))

    missing.sort(key=lambda pair: pair[0], reverse=True)
    if state.budget != config.replay.questions:
        room = inputs_within_budget(config, predictor)
        cutoff = missing[room][0] if len(missing) > room else ""
        state = replace(state, cutoff=cutoff, budget=config.replay.questions)
    replays = [one for rank, one in missing if rank > state.cutoff]
    left_out["over_budget"] = len(missing) - len(replays)
    progress = state.progress
    if time.time() > progress.since + _DAY:
        progress = replace(progress, questions=0, since=time.time())
    affordable = progress.questions + predictor.costs.replay_questions() <= state.budget
    progress = ReplayProgress(
        done,
        done + len(replays),
        progress.finished or not (replays and affordable),
        progress.questions,
        progress.since,
        dict(+left_out),
        progress.held_up_by if replays else None,
    )

    needed = [one for one, scored in incomplete if not scored and _needs_all(one, predictor)]
    optional = [one for one, _ in incomplete if one.is_spot_check]
    made = [own.made for one in evidence for own in one.asked if predictor.is_complete(own.scores)]
    ration = max(config.audits.completions - sum(at > time.time() - _HOUR for at in made), 0)
    return ReplayPlan(
        replace(state, progress=progress),
        replays if affordable else [],
        needed,
        [] if needed else optional[::-1][:ration],
        time.time() + _HOUR if optional or replays else None,
    )


def _asked(one: Evidence, models: Sequence[str]) -> list[StoredPrediction]:
    return [own for own in one.asked if own.is_by(models)][:1]


def _is_current(one: Evidence, models: Sequence[str]) -> bool:
    return any(map(one.is_scored_against_label, _asked(one, models)))


def _needs_all(one: Evidence, predictor: Predictor) -> bool:
    policy = predictor.configured_policies.for_segments(one.segments)
    if predictor.pipeline:
        return policy.max_error is not None and is_uniform(one, predictor)
    return policy.auto and one.is_spot_check


def _rank(one: Evidence, predictor: Predictor) -> str:
    """Those that can certify go first, then those that count in estimates; the newest of each."""
    return f"{2 if is_uniform(one, predictor) else 1 if one.review else 0}{one.id}"
