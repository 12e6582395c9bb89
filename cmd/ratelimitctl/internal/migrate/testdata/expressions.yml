_format_version: "3.0"
services:
  - name: search
    url: http://upstream:8080
    plugins:
      - name: rate-limiting-advanced
        condition: http.method != "OPTIONS"
        config:
          strategy: local
          custom_key: anonymous
          limit: [10, 100]
          window_size: [60, 3600]
        expressions:
          custom_key: http.headers.x_tenant # set by the load balancer
          limit:
            - '"gold" in consumer_group.names ? 1000 : 10'
            - ""
  - name: reports
    url: http://upstream:8080
    plugins:
      - name: rate-limiting
        expressions:
          second: null
          month: >-
            consumer.tags.exists(t, t == "vip")
              ? 9000
              : 900
        config: {policy: local, minute: 5, month: 900}
  - name: exports
    url: http://upstream:8080
    plugins:
      - name: rate-limiting-advanced
        condition: null
        config: {strategy: local, identifier: ip, limit: [10], window_size: [60]}
        expressions: {custom_key: null, limit: []}
      - name: rate-limiting # a second limiter becomes a rule
        condition: |
          http.path.startsWith("/exports/full")
        config: {policy: local, year: 12}
        expressions: {custom_key: access_token.claims.sub}
  - name: partners
    url: http://upstream:8080
    plugins:
      - name: rate-limiting-advanced
        config: {strategy: local, identifier: principal, custom_key: unknown, limit: [10], window_size: [60]}
        expressions:
          limit: ["1 + principal.metadata.rate_limit"]

consumer_groups:
  - name: gold
    consumers: [{username: ada}]
consumers:
  - username: ada
