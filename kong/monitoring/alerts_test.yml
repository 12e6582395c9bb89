# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 15s

tests:
  - name: a dead plugin server fires, and other jobs do not
    interval: 15s
    input_series:
      - {series: 'up{job="kong/rate-limiting-go", instance="a"}', values: 1x3 0x8}
      - {series: 'up{job="backpressure-go", instance="b"}', values: 1x3 0 1x8}
      - {series: 'up{job="node", instance="c"}', values: 0x12}
    alert_rule_test:
      - {alertname: PluginServerDown, eval_time: 75s}
      - alertname: PluginServerDown
        eval_time: 90s
        exp_alerts:
          - exp_labels: {severity: critical, job: kong/rate-limiting-go, instance: a}
            exp_annotations: {summary: "a does not answer; while it is down, its Kong node cannot limit"}

  - name: any 500 fires
    interval: 15s
    input_series:
      - {series: 'rate_limiting_errors_total{instance="a"}', values: 0x3 1x20}
      - {series: 'backpressure_errors_total{instance="b"}', values: 0x3 1x20}
    alert_rule_test:
      - {alertname: RateLimitErrors, eval_time: 45s}
      - alertname: RateLimitErrors
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "a cannot handle some requests, and answers them with 500"}
          - exp_labels: {severity: critical, instance: b}
            exp_annotations: {summary: "b cannot handle some requests, and answers them with 500"}
      - {alertname: RateLimitErrors, eval_time: 4m}

  - name: an outage that begins just after a scrape fires within 60 s, and a failover does not
    interval: 15s
    input_series:
      - {series: 'rate_limiting_degraded{instance="a", redis="r:6379"}', values: 0x4 1x8}
      - {series: 'backpressure_degraded{instance="b", redis="r:6379"}', values: 0x4 1x8}
      - {series: 'rate_limiting_degraded{instance="c", redis="r:6379"}', values: 0x4 1 1 0x6}
    alert_rule_test:
      - {alertname: RateLimitRedisUnreachable, eval_time: 90s}
      - alertname: RateLimitRedisUnreachable
        eval_time: 105s
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, redis: "r:6379"}
            exp_annotations: {summary: "a cannot use Redis r:6379, so limits are not shared"}
          - exp_labels: {severity: critical, instance: b, redis: "r:6379"}
            exp_annotations: {summary: "b cannot use Redis r:6379, so limits are not shared"}

  - name: over 5% refused for 5 minutes fires; 4%, one burst, a dry run and spent quotas do not
    interval: 15s
    input_series:
      - {series: 'rate_limiting_decisions_total{instance="a", namespace="over", outcome="allowed"}', values: 0+44x40}
      - {series: 'rate_limiting_decisions_total{instance="b", namespace="over", outcome="allowed"}', values: 0+50x40}
      - {series: 'rate_limiting_decisions_total{instance="a", namespace="over", outcome="limited"}', values: 0+6x40}
      - {series: 'rate_limiting_decisions_total{instance="a", namespace="under", outcome="allowed"}', values: 0+96x40}
      - {series: 'rate_limiting_decisions_total{instance="a", namespace="under", outcome="limited"}', values: 0+4x40}
      - {series: 'rate_limiting_decisions_total{instance="a", namespace="burst", outcome="allowed"}', values: 0+100x40}
      - {series: 'rate_limiting_decisions_total{instance="a", namespace="burst", outcome="limited"}', values: 0 9000x40}
      - {series: 'rate_limiting_decisions_total{instance="a", namespace="soft", outcome="dry_run"}', values: 0+100x40}
      - {series: 'rate_limiting_decisions_total{instance="a", namespace="free", outcome="allowed"}', values: 0+100x40}
      - {series: 'rate_limiting_decisions_total{instance="a", namespace="free", outcome="limited"}', values: 0+900x40}
      - {series: 'rate_limiting_decisions_total{instance="a", namespace="mixed", outcome="allowed"}', values: 0+90x40}
      - {series: 'rate_limiting_decisions_total{instance="a", namespace="mixed", outcome="limited"}', values: 0+910x40}
      - {series: 'rate_limiting_quota_refusals_total{instance="a", namespace="free"}', values: 0+900x40}
      - {series: 'rate_limiting_quota_refusals_total{instance="a", namespace="mixed"}', values: 0+900x40}
      - {series: 'rate_limiting_quota_refusals_total{instance="a", namespace="over"}', values: 0x40}
      - {series: 'rate_limiting_quota_refusals_total{instance="a", namespace="under"}', values: 0x40}
      - {series: 'rate_limiting_quota_refusals_total{instance="a", namespace="burst"}', values: 0x40}
      - {series: 'rate_limiting_quota_refusals_total{instance="a", namespace="soft"}', values: 0x40}
    alert_rule_test:
      - {alertname: RateLimitManyRefusals, eval_time: 5m}
      - alertname: RateLimitManyRefusals
        eval_time: 5m15s
        exp_alerts:
          - exp_labels: {severity: warning, namespace: over}
            exp_annotations: {summary: "6% of requests to over are refused, not counting spent quotas"}
          - exp_labels: {severity: warning, namespace: mixed}
            exp_annotations: {summary: "10% of requests to mixed are refused, not counting spent quotas"}

  - name: a quota that stops most traffic fires; a client that keeps trying and a quiet evening do not
    interval: 1m
    input_series:
      - {series: 'rate_limiting_decisions_total{namespace="typo", outcome="allowed"}', values: 0+100x30 3010+10x10}
      - {series: 'rate_limiting_quota_refusals_total{namespace="typo"}', values: 0x30 90+90x10}
      - {series: 'rate_limiting_decisions_total{namespace="retries", outcome="allowed"}', values: 0+100x41}
      - {series: 'rate_limiting_quota_refusals_total{namespace="retries"}', values: 0x30 900+900x10}
      - {series: 'rate_limiting_decisions_total{namespace="evening", outcome="allowed"}', values: 0+100x30 3010+10x10}
      - {series: 'rate_limiting_quota_refusals_total{namespace="evening"}', values: 0+500x41}
    alert_rule_test:
      - {alertname: RateLimitQuotasStopTraffic, eval_time: 35m}
      - alertname: RateLimitQuotasStopTraffic
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: typo}
            exp_annotations: {summary: Spent quotas now refuse over half of the traffic that typo admitted 15 minutes ago}

  - name: lasting Redis errors fire; a single one and an outage do not
    interval: 15s
    input_series:
      - {series: 'rate_limiting_redis_errors_total{instance="a", redis="r:6379", cause="script"}', values: 0+1x40}
      - {series: 'rate_limiting_degraded{instance="a", redis="r:6379"}', values: 0x40}
      - {series: 'backpressure_redis_errors_total{instance="b", redis="r:6379", cause="timeout"}', values: 0+9x40}
      - {series: 'backpressure_degraded{instance="b", redis="r:6379"}', values: 1x40}
      - {series: 'rate_limiting_redis_errors_total{instance="c", redis="r:6379", cause="timeout"}', values: 0 1x40}
    alert_rule_test:
      - alertname: RateLimitRedisErrors
        eval_time: 5m15s
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, redis: "r:6379", cause: script}
            exp_annotations: {summary: "Redis r:6379 fails some calls of a, with the cause script"}

  - name: unchecked requests, uncounted hits and a misconfigured plugin each fire, and clear after 5 minutes
    interval: 15s
    input_series:
      - {series: 'rate_limiting_unchecked_requests_total{instance="a", outcome="allowed"}', values: 0x3 40x30}
      - {series: 'rate_limiting_unchecked_requests_total{instance="a", outcome="unavailable"}', values: 0x34}
      - {series: 'rate_limiting_uncounted_hits_total{instance="a", namespace="pay", reason="no_room"}', values: 0x3 7x30}
      - {series: 'backpressure_misconfigured_requests_total{instance="b"}', values: 0x3 1x30}
    alert_rule_test:
      - alertname: RateLimitUncheckedRequests
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, outcome: allowed}
            exp_annotations: {summary: "Kong could not reach a for some requests, whose outcome was allowed"}
      - alertname: RateLimitUncountedHits
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: pay, reason: no_room}
            exp_annotations: {summary: "Redis lacks hits that pay admitted, for the reason no_room"}
      - alertname: RateLimitMisconfigured
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: {summary: b runs a config that has a mistake; its log names the field}
      - {alertname: RateLimitUncheckedRequests, eval_time: 7m}
      - {alertname: RateLimitUncountedHits, eval_time: 7m}
      - {alertname: RateLimitMisconfigured, eval_time: 7m}

  - name: shedding over 5% for 5 minutes fires, and 4% does not
    interval: 15s
    input_series:
      - {series: 'backpressure_decisions_total{namespace="over", outcome="allowed"}', values: 0+94x40}
      - {series: 'backpressure_decisions_total{namespace="over", outcome="shed"}', values: 0+6x40}
      - {series: 'backpressure_decisions_total{namespace="under", outcome="allowed"}', values: 0+96x40}
      - {series: 'backpressure_decisions_total{namespace="under", outcome="shed"}', values: 0+4x40}
    alert_rule_test:
      - alertname: BackpressureShedding
        eval_time: 5m15s
        exp_alerts:
          - exp_labels: {severity: warning, namespace: over}
            exp_annotations: {summary: 6% of requests to over are shed to protect the upstream}

  - name: a slow p99 fires on the node that has it
    interval: 15s
    input_series:
      - {series: 'rate_limiting_decision_duration_seconds_bucket{instance="a", le="0.025"}', values: 0+950x40}
      - {series: 'rate_limiting_decision_duration_seconds_bucket{instance="a", le="0.1"}', values: 0+1000x40}
      - {series: 'rate_limiting_decision_duration_seconds_bucket{instance="a", le="+Inf"}', values: 0+1000x40}
      - {series: 'rate_limiting_decision_duration_seconds_bucket{instance="b", le="0.025"}', values: 0+995x40}
      - {series: 'rate_limiting_decision_duration_seconds_bucket{instance="b", le="0.1"}', values: 0+1000x40}
      - {series: 'rate_limiting_decision_duration_seconds_bucket{instance="b", le="+Inf"}', values: 0+1000x40}
    alert_rule_test:
      - {alertname: RateLimitSlowDecisions, eval_time: 5m}
      - alertname: RateLimitSlowDecisions
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: The p99 of decisions on a is over 25 ms}

  - name: a stalled sync fires unless Redis is known to be down
    interval: 15s
    input_series:
      - {series: 'rate_limiting_sync_age_seconds{instance="a", namespace="pay"}', values: 0+15x12}
      - {series: 'rate_limiting_degraded{instance="a", redis="r:6379"}', values: 0x12}
      - {series: 'rate_limiting_sync_age_seconds{instance="b", namespace="pay"}', values: 0+15x12}
      - {series: 'rate_limiting_degraded{instance="b", redis="r:6379"}', values: 1x12}
      - {series: 'rate_limiting_sync_age_seconds{instance="c", namespace="pay"}', values: 9x12}
    alert_rule_test:
      - {alertname: RateLimitSyncStalled, eval_time: 90s}
      - alertname: RateLimitSyncStalled
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, namespace: pay}
            exp_annotations: {summary: a holds counts for pay that have not reached Redis}

  - name: evictions and overflows each fire, and old ones do not
    interval: 15s
    input_series:
      - {series: 'rate_limiting_evictions_total{instance="a"}', values: 0+5x8}
      - {series: 'rate_limiting_key_overflows_total{instance="a"}', values: 0x8}
      - {series: 'rate_limiting_evictions_total{instance="b"}', values: 0x8}
      - {series: 'rate_limiting_key_overflows_total{instance="b"}', values: 0+5x8}
      - {series: 'rate_limiting_evictions_total{instance="c"}', values: 70x8}
      - {series: 'rate_limiting_key_overflows_total{instance="c"}', values: 70x8}
    alert_rule_test:
      - alertname: RateLimitKeysEvicted
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a has more live keys than -max-keys allows}
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: {summary: b has more live keys than -max-keys allows}

  - name: counts put back, unsettled replies and dropped log lines fire at once, and old ones do not
    interval: 15s
    input_series:
      - {series: 'rate_limiting_restored_units_total{instance="a", namespace="plans"}', values: 0x3 80x30}
      - {series: 'rate_limiting_restored_units_total{instance="a", namespace="old"}', values: 80x34}
      - {series: 'rate_limiting_unsettled_replies_total{instance="a", reason="no_server"}', values: 0x3 1x30}
      - {series: 'rate_limiting_unsettled_replies_total{instance="a", reason="error"}', values: 4x34}
      - {series: 'rate_limiting_dropped_log_lines_total{instance="a"}', values: 9x34}
      - {series: 'backpressure_dropped_log_lines_total{instance="b"}', values: 0x3 9x30}
    alert_rule_test:
      - alertname: RateLimitCountsRestored
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: plans}
            exp_annotations: {summary: "Redis lost counts of plans, and the nodes put back those that they knew"}
      - alertname: RateLimitUnsettledReplies
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, reason: no_server}
            exp_annotations: {summary: "a charged some replies only their reserve, for the reason no_server"}
      - alertname: RateLimitLogLinesDropped
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: {summary: "b drops log lines, because nothing reads them"}
      - {alertname: RateLimitCountsRestored, eval_time: 7m}

  - name: a quarter of the cost estimated for 15 minutes fires; a tenth, one burst and none do not
    interval: 15s
    input_series:
      - {series: 'rate_limiting_reply_cost_total{namespace="blind", rule="spend"}', values: 0+100x80}
      - {series: 'rate_limiting_estimated_cost_total{namespace="blind", rule="spend"}', values: 0+25x80}
      - {series: 'rate_limiting_reply_cost_total{namespace="usual"}', values: 0+100x80}
      - {series: 'rate_limiting_estimated_cost_total{namespace="usual"}', values: 0+10x80}
      - {series: 'rate_limiting_reply_cost_total{namespace="burst"}', values: 0 9000+100x80}
      - {series: 'rate_limiting_estimated_cost_total{namespace="burst"}', values: 0 9000x80}
      - {series: 'rate_limiting_reply_cost_total{namespace="exact"}', values: 0+100x80}
    alert_rule_test:
      - {alertname: RateLimitCostsEstimated, eval_time: 14m}
      - alertname: RateLimitCostsEstimated
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: blind, rule: spend}
            exp_annotations: {summary: "25% of what blind charges is estimated"}

  - name: an expression that fails for a tenth of requests fires; null and a few failures do not
    interval: 15s
    input_series:
      - {series: 'rate_limiting_decisions_total{namespace="api", outcome="allowed"}', values: 0+100x80}
      - series: 'rate_limiting_expression_failures_total{namespace="api", rule="tier", field="limit", reason="error"}'
        values: 0+10x80
      - {series: 'rate_limiting_expression_failures_total{namespace="api", field="cost", reason="null"}', values: 0+90x80}
      - {series: 'rate_limiting_expression_failures_total{namespace="api", field="cost", reason="error"}', values: 0+4x80}
    alert_rule_test:
      - alertname: RateLimitExpressionsFail
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: api, rule: tier, field: limit}
            exp_annotations: {summary: "expressions.limit fails for 10% of requests to api"}

  - name: bodies that are refused for 5 minutes fire, and one burst does not
    interval: 15s
    input_series:
      - {series: 'rate_limiting_unread_bodies_total{instance="a"}', values: 0+3x40}
      - {series: 'rate_limiting_unread_bodies_total{instance="b"}', values: 0 500x40}
    alert_rule_test:
      - alertname: RateLimitBodiesRefused
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a cannot read request bodies as fast as they come, and answers some with 503"}
