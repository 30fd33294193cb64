apiVersion: 1
providers:
  - {name: branchwise, folder: Branchwise, type: file, options: {path: /etc/grafana/dashboards}}
