# docs/runbook.md has an entry for each alert. The timings assume a scrape at least every 15 s.
groups:
  - name: rate-limiting-go
    interval: 15s
    rules:
      - alert: PluginServerDown
        expr: up{job=~".*(rate-limiting|backpressure)-go"} == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer; while it is down, its Kong node answers 500"

      - alert: RateLimitErrors
        expr: sum by (instance) (rate(rate_limiting_errors_total[2m]) or rate(backpressure_errors_total[2m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot handle some requests, and answers them with 500"

      # One scrape, one evaluation and 30 s: it fires within 60 s, and a short failover does not.
      - alert: RateLimitRedisUnreachable
        expr: max by (instance, redis) ({__name__=~"(rate_limiting|backpressure)_degraded"}) == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use Redis {{ $labels.redis }}, so limits are not shared"

      # The rate's range is shorter than `for`, so that one burst cannot fire it.
      - alert: RateLimitManyRefusals
        expr: |
          sum by (namespace) (rate(rate_limiting_decisions_total{outcome=~"limited|forbidden"}[2m]))
            / sum by (namespace) (rate(rate_limiting_decisions_total[2m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests to {{ $labels.namespace }} are refused"

      - alert: RateLimitSlowDecisions
        expr: |
          histogram_quantile(0.99,
            sum by (instance, le) (rate(rate_limiting_decision_duration_seconds_bucket[2m]))) > 0.025
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The p99 of decisions on {{ $labels.instance }} is over 25 ms"

      # Raise the threshold if any sync_rate is 30 or more. An outage has its own alert.
      - alert: RateLimitSyncStalled
        expr: rate_limiting_sync_age_seconds > 30 unless on (instance) rate_limiting_degraded == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds counts for {{ $labels.namespace }} that have not reached Redis"

      - alert: RateLimitKeysEvicted
        expr: rate(rate_limiting_evictions_total[5m]) + rate(rate_limiting_key_overflows_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has more live keys than -max-keys allows"
