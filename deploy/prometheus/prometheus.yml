global:
  scrape_interval: 15s
  evaluation_interval: 30s

rule_files: [records.yml, alerts.yml]

scrape_configs:
  - job_name: branchwise
    authorization: {credentials_file: /run/secrets/metrics_key}
    dns_sd_configs:
      - {names: [service], type: A, port: 8000}
