"""A stored decision as the statistics see it."""

from audits.observations import HOUR, LENGTH, Observation, Pick, branch_slice, length_band
from policies.taxonomy import Node, Taxonomy
from service.domain.decisions import Decision


def observation_of(decision: Decision, taxonomy: Taxonomy) -> Observation:
    """As it was served, under this taxonomy."""
    leaf = taxonomy.leaf(decision.path)
    return Observation(
        decision.id,
        Pick(taxonomy.label(leaf), decision.probability),
        decision.action == "accept",
        slices_of(decision, taxonomy, leaf),
        decision.coherence,
    )


def slices_of(decision: Decision, taxonomy: Taxonomy, predicted: Node | None) -> dict[str, str]:
    slices = {LENGTH: length_band(decision.characters), HOUR: f"{decision.time.hour:02}:00"}
    return decision.segments | slices | (branch_slice(taxonomy, predicted) if predicted else {})
