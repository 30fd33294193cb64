# Shared by Compose and Kubernetes. Put your own backend and taxonomy here.
backends:
  main:
    kind: local

classifiers:
  support:
    taxonomy: taxonomy.yaml
    policy:
      min_probability: 0.5

segments:
  customer: {max_values: 50}

store: redis://redis:6379/0

access:
  keys:
    application: {env: BRANCHWISE_CLASSIFY_KEY, roles: classify}
    reviewers: {env: BRANCHWISE_REVIEW_KEY, roles: review}
    prometheus: {env: BRANCHWISE_METRICS_KEY, roles: metrics}
    operators: {env: BRANCHWISE_ADMIN_KEY, roles: admin}
