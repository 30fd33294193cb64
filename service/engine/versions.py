"""The hashes that say which stored results still apply after a change of config."""

from policies.taxonomy import fingerprint
from service.config.policy import Policy
from service.domain.decisions import Versions

# Tuning these changes no label, so it must not cost the evidence that has been gathered.
_TUNING = dict.fromkeys(["coherence", "expand", "min_probability"], True)


def hash_versions(
    taxonomy: str, wording: str, model: object, server: object, policy: Policy
) -> Versions:
    """`model` and `server` are whatever JSON describes what is asked, and where."""
    setup = fingerprint([taxonomy, wording, model])
    routing = policy.model_dump(
        exclude_defaults=True, exclude={**_TUNING, "overrides": {"__all__": _TUNING}}
    )
    return Versions(
        taxonomy,
        wording,
        policy=fingerprint(policy.model_dump(exclude_defaults=True)),
        setup=setup,
        edition=fingerprint([setup, routing]),
        variant=fingerprint([setup, server, policy.finalists, policy.budget.model_dump()]),
    )
