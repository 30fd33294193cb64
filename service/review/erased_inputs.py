"""What becomes of a trained model when one of its inputs is erased."""

from service.domain.models import Histories, ModelHistory
from service.engine.classifier import Classifier
from service.review.promotion import (
    update_history,
)
from service.store.base import Store
from service.store.layout import (
    ERASURES,
    TRAINING_INPUTS,
)


async def note_erasures(store: Store, classifier: Classifier, histories: Histories) -> ModelHistory:
    """A model that was trained on an erased input is deleted, or else soon replaced."""
    history = histories.get(classifier.base_variant) or ModelHistory()
    erasures = await store.count(ERASURES.name)
    if erasures == history.erasures or not history.models:
        return history
    tainted = set()
    for model in (one for own in histories.values() for one in own.models):
        inputs = await TRAINING_INPUTS.under(classifier.name).get(store, model.id)
        if inputs and any(await ERASURES.get_all(store, inputs.decisions)):
            tainted.add(model.id)

    def change(history: ModelHistory) -> None:
        history.erasures = erasures
        if history.previous and history.previous.id in tainted:
            history.previous = None
        if history.proposed and history.proposed.id in tainted:
            history.proposed, history.trained = None, 0
        if history.served and history.served.id in tainted:
            history.served.has_erased_input, history.trained = True, 0
            history.reason = "the served model was trained on an erased input; another is coming"

    return await update_history(store, classifier, change, forgotten=tainted)
