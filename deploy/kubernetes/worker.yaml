apiVersion: apps/v1
kind: Deployment
metadata:
  name: branchwise-worker
spec:
  replicas: 1
  selector:
    matchLabels: {app: branchwise-worker}
  template:
    metadata:
      labels: {app: branchwise-worker}
    spec:
      containers:
        # It serves nothing to probe. It exits on a fault, and a stall shows as a stale audit.
        - name: branchwise
          args: [worker, --config, /etc/branchwise/branchwise.yaml]
          resources:
            requests: {cpu: 250m, memory: 768Mi}
            limits: {memory: 2Gi}
