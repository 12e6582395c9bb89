# Has the Prometheus Operator scrape the sidecar of values.yaml.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: rate-limiting-go
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: kong
      app.kubernetes.io/component: app
  podMetricsEndpoints:
    - port: limiter-metrics
      interval: 15s
      # Keeps the plugin's `namespace` label, which Kubernetes' own would otherwise replace.
      honorLabels: true
