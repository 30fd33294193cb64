"""Reading what labels have established, as a worker last stored it."""

from service.domain.review import PolicyState
from service.engine.snapshot import Snapshot
from service.store.base import Store
from service.store.layout import POLICY_STATES, policy_state_key


async def read_policy_states(store: Store, snapshot: Snapshot) -> dict[str, PolicyState]:
    keys = [policy_state_key(predictor) for predictor in snapshot.predictors.values()]
    found = zip(snapshot.predictors, await POLICY_STATES.get_all(store, keys), strict=True)
    return {name: state for name, state in found if state}
