_format_version: "3.0"
services:
  - name: postgres
    url: http://a.internal
    plugins:
      - name: rate-limiting-advanced
        config: {limit: [5], window_size: [60], strategy: cluster, sync_rate: 10}
  - name: both
    url: http://b.internal
    plugins:
      - name: rate-limiting-advanced
        config: {limit: [5], window_size: [60], strategy: local, disable_penalty: true}
      - name: rate-limiting
        config: {day: 1000}
  - name: two-spellings
    url: http://c.internal
    plugins:
      - name: rate-limiting
        config:
          minute: 5
          policy: redis
          redis_host: one.internal
          redis: {host: another.internal}
  - name: models
    url: http://e.internal
    plugins:
      - name: ai-rate-limiting-advanced
  - name: lost-group
    url: http://d.internal
    plugins:
      - name: rate-limiting-advanced
        config:
          limit: [5]
          window_size: [60]
          enforce_consumer_groups: true
          consumer_groups: [gold]
