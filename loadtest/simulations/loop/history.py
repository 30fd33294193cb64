"""What one seed decides: the settings, how people behave, and what happens in each week."""

import random
from dataclasses import dataclass, replace
from typing import Literal

Event = Literal[
    "edit",
    "edit with a replica left behind",
    "new model version",
    "erasure",
    "a customer is erased",
    "promotion",
    "rollback",
    "restart",
    "store emptied",
    "failing upstream",
    "a caller mislabels",
    "a caller reports mistakes",
    "disputed labels are changed",
    "drift",
    "flood of a seen text",
    "the teacher changes silently",
]

WEEKS = 12
_EVENTS: dict[Event, float] = {
    "edit": 3,
    "edit with a replica left behind": 2,
    "new model version": 1,
    "erasure": 2,
    "a customer is erased": 0.7,
    "promotion": 2,
    "rollback": 2,
    "restart": 2,
    "store emptied": 0.3,
    "failing upstream": 2,
    "a caller mislabels": 1,
    "a caller reports mistakes": 1.5,
    "disputed labels are changed": 1,
}


@dataclass(frozen=True)
class History:
    """Everything about one run but the luck of its draws."""

    seed: int
    # None stands for a fixed threshold.
    max_error: float | None = 0.1
    per_customer: bool = False
    auto_rule: bool = False
    learn: Literal["auto", "propose", "off"] = "off"
    accuracy: float = 0.9
    repeated_share: float = 0
    spot_checks: float = 0.08
    reviews_a_week: int = 100
    # The chance that a reviewer skips an item which the model got wrong.
    skipping: float = 0
    # Each with its week.
    events: tuple[tuple[int, Event], ...] = ()
    # What goes wrong after the last week, to see how soon it is noticed.
    ending: Event | None = None
    # The model is remote and has a student, unless this is None.
    max_disagreement: float | None = None
    # Whether unsure items are chosen for what they teach.
    teaching: bool = False
    pooled: bool = False
    parents: bool = False
    always: bool = False
    until_certified: bool = False
    # When the application erases every decision that was wrong, if it does.
    erases_mistakes: Literal["before review", "after review"] | None = None

    @staticmethod
    def of(seed: int) -> "History":
        rng = random.Random(seed)
        max_error = rng.choice([0.05, 0.1, 0.1, None])
        kinds = rng.choices(list(_EVENTS), list(_EVENTS.values()), k=rng.randrange(7))
        history = History(
            seed,
            max_error,
            per_customer=max_error == 0.1 and rng.random() < 0.15,
            auto_rule=rng.random() < 0.1,
            learn=rng.choice(["auto", "auto", "propose", "off"]),
            accuracy=rng.choice([0.8, 0.88, 0.93, 0.97, 0.985]),
            repeated_share=rng.choice([0, 0, 0.2, 0.5]),
            spot_checks=rng.choice([0.03, 0.08]),
            reviews_a_week=rng.choice([60, 100, 100]),
            skipping=rng.choice([0, 0, 0, 0.5]),
            events=tuple(sorted((rng.randrange(2, WEEKS), kind) for kind in kinds)),
            ending=rng.choice([None, "drift", "drift", "flood of a seen text"]),
        )
        has_student = rng.random() < 0.25
        history = replace(
            history,
            parents=rng.random() < 0.3,
            until_certified=rng.random() < 0.2,
            teaching=rng.random() < 0.5,
            erases_mistakes=rng.choices([None, "before review", "after review"], [8, 1, 1])[0],
        )
        if not has_student:
            return replace(history, pooled=rng.random() < 0.2, always=rng.random() < 0.25)
        return replace(
            history,
            learn="off",
            ending=rng.choice([history.ending, "the teacher changes silently"]),
            max_disagreement=rng.choice([0.02, 0.05]),
        )

    @property
    def has_more_settings(self) -> bool:
        return self.pooled or self.parents or self.always or self.until_certified

    @property
    def has_correct_labels(self) -> bool:
        return all(event != "a caller mislabels" for _, event in self.events)
