_format_version: "3.0"
consumer_groups:
  - name: gold
    plugins:
      - name: rate-limiting-advanced
        config: {limit: [500], window_size: [60], window_type: sliding, retry_after_jitter_max: 1}
  - name: trial
consumers:
  - username: ada
    groups: [{name: gold}, {name: trial}]
plugins:
  - name: rate-limiting-advanced
    config:
      limit: [10]
      window_size: [60]
      window_type: fixed
      strategy: local
      enforce_consumer_groups: true
      consumer_groups: [gold, trial]
