# Has the Prometheus Operator scrape the rate limiter, with either set of values.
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
    # The chart cannot give Kong's container a further port. So this finds each pod by Kong's status
    # port, and then scrapes the rate limiter's.
    - port: status
      relabelings:
        - sourceLabels: [__address__]
          regex: (.+):\d+
          replacement: $1:9542
          targetLabel: __address__
      interval: 15s
      # Keeps the plugin's `namespace` label, which Kubernetes' own would otherwise replace.
      honorLabels: true
