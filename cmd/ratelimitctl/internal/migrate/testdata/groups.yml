_format_version: "3.0"
consumer_groups:
  - name: silver
    plugins:
      - name: rate-limiting-advanced
        config: {limit: [50], window_size: [60], strategy: local}
  # Paid for until June.
  - name: gold
    consumers:
      - username: bea
    plugins:
      - name: rate-limiting-advanced
        config: {limit: [500], window_size: [60], window_type: fixed, error_code: 503}
consumers:
  - username: ada
    groups:
      - name: silver
    tags: [eu]
  - username: bea
services:
  - name: reports
    url: http://reports.internal
    plugins:
      - name: rate-limiting-advanced
        consumer_group: silver
        config: {limit: [5], window_size: [60]}
plugins:
  - name: key-auth
  - name: rate-limiting-advanced
    config:
      limit: [10]
      window_size: [60]
