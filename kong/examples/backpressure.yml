# Protect a payments backend whose p99 objective is 250 ms: at most 50 requests in flight from all
# nodes together, fewer while it is slow, next to none while it is failing, and reports shed first.
_format_version: "3.0"

services:
  - name: payments
    url: http://upstream:8080
    routes:
      - {name: payments, paths: [/payments]}
      - {name: reports, paths: [/reports]}
    plugins:
      - name: backpressure-go
        config:
          namespace: payments-backend
          strategy: redis
          max_concurrent: 50
          latency_target: 500 # admit less once the p99 passes twice the objective
          breaker:
            failures: 10 # in a row; then one probe a second
            ramp: 5000 # from a probe's success to full traffic
          priority: 1 # every request but those below
          lanes:
            - {priority: 0, routes: [reports]}
          retry_after_jitter_max: 2
