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
          summary: "{{ $labels.instance }} does not answer; while it is down, its Kong node cannot limit"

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

      # Redis is up but fails some calls, as when an ACL forbids one command. An outage has its own alert.
      - alert: RateLimitRedisErrors
        expr: |
          sum by (instance, redis, cause) (rate(rate_limiting_redis_errors_total[2m]) or rate(backpressure_redis_errors_total[2m])) > 0
            unless on (instance, redis) {__name__=~"(rate_limiting|backpressure)_degraded"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Redis {{ $labels.redis }} fails some calls of {{ $labels.instance }}, with the cause {{ $labels.cause }}"

      # A server that restarts between two scrapes shows only here.
      - alert: RateLimitUncheckedRequests
        expr: |
          sum by (instance, outcome) (
            rate(rate_limiting_unchecked_requests_total[5m]) or rate(backpressure_unchecked_requests_total[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Kong could not reach {{ $labels.instance }} for some requests, whose outcome was {{ $labels.outcome }}"

      - alert: RateLimitUncountedHits
        expr: sum by (namespace, reason) (rate(rate_limiting_uncounted_hits_total[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Redis lacks hits that {{ $labels.namespace }} admitted, for the reason {{ $labels.reason }}"

      - alert: RateLimitCountsRestored
        expr: sum by (namespace) (rate(rate_limiting_restored_units_total[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Redis lost counts of {{ $labels.namespace }}, and the nodes put back those that they knew"

      - alert: RateLimitUnsettledReplies
        expr: sum by (instance, reason) (rate(rate_limiting_unsettled_replies_total[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} charged some replies only their reserve, for the reason {{ $labels.reason }}"

      # Some clients always hang up before the usage comes.
      - alert: RateLimitCostsEstimated
        expr: |
          sum by (namespace, rule) (rate(rate_limiting_estimated_cost_total[5m]))
            / sum by (namespace, rule) (rate(rate_limiting_reply_cost_total[5m])) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of what {{ $labels.namespace }} charges is estimated"

      # Null is how an expression asks for the static field, and any client can cause a few errors.
      - alert: RateLimitExpressionsFail
        expr: |
          sum by (namespace, rule, field) (rate(rate_limiting_expression_failures_total{reason="error"}[5m]))
            / on (namespace) group_left sum by (namespace) (rate(rate_limiting_decisions_total[5m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "expressions.{{ $labels.field }} fails for {{ $value | humanizePercentage }} of requests to {{ $labels.namespace }}"

      - alert: RateLimitBodiesRefused
        expr: sum by (instance) (rate(rate_limiting_unread_bodies_total[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read request bodies as fast as they come, and answers some with 503"

      - alert: RateLimitLogLinesDropped
        expr: |
          sum by (instance) (
            rate(rate_limiting_dropped_log_lines_total[5m]) or rate(backpressure_dropped_log_lines_total[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops log lines, because nothing reads them"

      - alert: RateLimitMisconfigured
        expr: |
          sum by (instance) (
            rate(rate_limiting_misconfigured_requests_total[5m]) or rate(backpressure_misconfigured_requests_total[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs a config that has a mistake; its log names the field"

      # Clients who have spent a quota of a day or longer are refused until it turns, which is no incident,
      # so their requests are left out. The rate's range is shorter than `for`, so one burst cannot fire it.
      # The 0.001 discards a rounding error, when spent quotas account for every request.
      - alert: RateLimitManyRefusals
        expr: |
          (sum by (namespace) (rate(rate_limiting_decisions_total{outcome=~"limited|forbidden"}[2m]))
              - sum by (namespace) (rate(rate_limiting_quota_refusals_total[2m])) > 0.001)
            / (sum by (namespace) (rate(rate_limiting_decisions_total[2m]))
              - sum by (namespace) (rate(rate_limiting_quota_refusals_total[2m]))) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests to {{ $labels.namespace }} are refused, not counting spent quotas"

      # A quota that was set too low also looks spent. Unlike a free plan, it stops most of the traffic at once.
      - alert: RateLimitQuotasStopTraffic
        expr: |
          sum by (namespace) (rate(rate_limiting_decisions_total{outcome=~"allowed|delayed"}[2m]))
            < sum by (namespace) (rate(rate_limiting_decisions_total{outcome=~"allowed|delayed"}[15m] offset 15m)) / 2
          and
          sum by (namespace) (rate(rate_limiting_quota_refusals_total[2m]))
              - sum by (namespace) (rate(rate_limiting_quota_refusals_total[15m] offset 15m))
            > sum by (namespace) (rate(rate_limiting_decisions_total{outcome=~"allowed|delayed"}[2m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Spent quotas now refuse over half of the traffic that {{ $labels.namespace }} admitted 15 minutes ago"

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
        expr: |
          rate_limiting_sync_age_seconds > 30
            unless on (instance) {__name__=~"(rate_limiting|backpressure)_degraded"} == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds counts for {{ $labels.namespace }} that have not reached Redis"

      - alert: RateLimitKeysEvicted
        expr: rate(rate_limiting_evictions_total[5m]) + rate(rate_limiting_key_overflows_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has more live keys than -max-keys allows"

      - alert: BackpressureShedding
        expr: |
          sum by (namespace) (rate(backpressure_decisions_total{outcome="shed"}[2m]))
            / sum by (namespace) (rate(backpressure_decisions_total[2m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests to {{ $labels.namespace }} are shed to protect the upstream"
