# Counters are summed over replicas. Gauges come from the shared store, so they take the maximum.
groups:
  - name: branchwise-records
    rules:
      - record: branchwise:requests:increase1h
        expr: sum(increase(branchwise_requests_total[1h]))
      - record: branchwise:errors:ratio5m
        expr: sum(rate(branchwise_requests_total{status=~"5.."}[5m])) / sum(rate(branchwise_requests_total[5m]))
      - record: branchwise:errors:ratio30m
        expr: sum(rate(branchwise_requests_total{status=~"5.."}[30m])) / sum(rate(branchwise_requests_total[30m]))
      - record: branchwise:errors:ratio1h
        expr: sum(rate(branchwise_requests_total{status=~"5.."}[1h])) / sum(rate(branchwise_requests_total[1h]))
      - record: branchwise:errors:ratio6h
        expr: sum(rate(branchwise_requests_total{status=~"5.."}[6h])) / sum(rate(branchwise_requests_total[6h]))

      - record: classifier:branchwise_parent_tv_count:increase1h
        expr: sum by (classifier, scope) (increase(branchwise_parent_tv_count[1h]))
      - record: classifier:branchwise_parent_tv_sum:increase1h
        expr: sum by (classifier, scope) (increase(branchwise_parent_tv_sum[1h]))
      - record: classifier:branchwise_parent_tv:mean1h
        expr: classifier:branchwise_parent_tv_sum:increase1h / classifier:branchwise_parent_tv_count:increase1h

      # The last day, less its last hour.
      - record: classifier:branchwise_parent_tv_count:baseline1d
        expr: |
          sum by (classifier, scope) (increase(branchwise_parent_tv_count[1d]))
          - classifier:branchwise_parent_tv_count:increase1h
      - record: classifier:branchwise_parent_tv:baseline1d
        expr: |
          (
            sum by (classifier, scope) (increase(branchwise_parent_tv_sum[1d]))
            - classifier:branchwise_parent_tv_sum:increase1h
          ) / classifier:branchwise_parent_tv_count:baseline1d

      - record: segment:branchwise_parent_tv_count:increase1h
        expr: sum by (classifier, scope, dimension, segment) (increase(branchwise_segment_parent_tv_count[1h]))
      - record: segment:branchwise_parent_tv_sum:increase1h
        expr: sum by (classifier, scope, dimension, segment) (increase(branchwise_segment_parent_tv_sum[1h]))
      - record: segment:branchwise_parent_tv:mean1h
        expr: segment:branchwise_parent_tv_sum:increase1h / segment:branchwise_parent_tv_count:increase1h

      # The classifier's traffic outside the segment.
      - record: segment:branchwise_parent_tv_count:rest1h
        expr: |
          classifier:branchwise_parent_tv_count:increase1h
          - on (classifier, scope) group_right segment:branchwise_parent_tv_count:increase1h
      - record: segment:branchwise_parent_tv:rest1h
        expr: |
          (
            classifier:branchwise_parent_tv_sum:increase1h
            - on (classifier, scope) group_right segment:branchwise_parent_tv_sum:increase1h
          ) / segment:branchwise_parent_tv_count:rest1h

      - record: classifier:branchwise_accepted_spot_checks:increase1d
        expr: sum by (classifier) (increase(branchwise_spot_checks_total{action="accept"}[1d]))
      - record: classifier:branchwise_accepted_spot_check_errors:ratio1d
        expr: |
          sum by (classifier) (increase(branchwise_spot_checks_total{action="accept", outcome="wrong"}[1d]))
          / classifier:branchwise_accepted_spot_checks:increase1d
