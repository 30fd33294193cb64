"""Models that were trained on reviewers' labels, and which of them is served."""

from datetime import datetime

from msgspec import Struct

from audits.paired_figures import PairedAccuracy


class TrainedModel(Struct):
    """One set of weights, and how it did against the model that was served."""

    id: str
    made: datetime
    encoder: str
    # The distinct inputs that it was trained on, besides the classifier's own files.
    labelled: int
    unlabelled: int
    # On labels that neither was trained on. Null where there are none.
    comparison: PairedAccuracy | None = None
    # An input that it was trained on has been erased since.
    has_erased_input: bool = False
    # The `policy_state_key` of each predictor that it is part of.
    state_keys: list[str] = []


class TrainingInputs(Struct):
    """What a model was trained on, without the text."""

    text_keys: list[str]
    decisions: list[str]


class ModelHistory(Struct):
    """The models of one classifier under one config. None is the one that its files alone give."""

    served: TrainedModel | None = None
    previous: TrainedModel | None = None
    proposed: TrainedModel | None = None
    can_roll_back: bool = False
    # After a rollback, `auto` only proposes until somebody promotes.
    paused: bool = False
    # What became of the newest model, in words.
    reason: str = ""
    # When the last training was. It is 0 once an erasure has outdated a model.
    trained: float = 0
    # The number of labels then, and their revision.
    labels: int = 0
    revision: str | None = None
    # The revision that the proposal was last scored on, and the earliest time for that again.
    scored: str | None = None
    not_before: float = 0
    # How many erasures the store had when the models were last checked against them.
    erasures: int = 0

    @property
    def models(self) -> list[TrainedModel]:
        return [one for one in (self.served, self.previous, self.proposed) if one]


# By the variant that a classifier's files alone give, the last changed last.
Histories = dict[str, ModelHistory]
