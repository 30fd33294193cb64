apiVersion: apps/v1
kind: Deployment
metadata:
  name: branchwise
spec:
  selector:
    matchLabels: {app: branchwise}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  template:
    metadata:
      labels: {app: branchwise}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: branchwise}
      containers:
        - name: branchwise
          ports:
            - {name: http, containerPort: 8000}
          # A process uses one core. Without the embedded model, a request of 256Mi is enough.
          # The limit is for max_requests of the largest legal requests: see loadtest/memory.py.
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 1Gi}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 3
---
apiVersion: v1
kind: Service
metadata:
  name: branchwise
spec:
  selector: {app: branchwise}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: branchwise
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: branchwise}
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: branchwise
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: branchwise}
