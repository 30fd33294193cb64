# Routes support messages with the embedded model. It needs no key, no Redis and no GPU.
backends:
  embedded:
    kind: local

classifiers:
  support:
    taxonomy: support.yaml
    backend: embedded
    learn: auto
    policy:
      rule: marginal
      min_probability: 0.5
      overrides:
        - {when: {tier: free}, rule: hard}

segments:
  tier: [free, paid]
  customer: {max_values: 50}
