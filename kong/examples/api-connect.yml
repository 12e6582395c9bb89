# An IBM API Connect plan: 100 requests a minute with a burst limit of 20 a second, 50 a minute on
# one operation, and a premium plan of 300. A subscriber is a consumer, so all its credentials share
# the quota.
_format_version: "3.0"

services:
  - name: quotes
    url: http://upstream:8080
    routes:
      - {name: quotes, paths: [/quotes], strip_path: false}
    plugins:
      - name: key-auth
      # A hard limit.
      - name: rate-limiting-go
        config:
          strategy: redis
          limit: [20, 100]
          window_size: [1, 60]
          window_type: fixed
          group_limits:
            - {group: premium, limit: [20, 300]}
          rules:
            - name: create-quote
              methods: [POST]
              path_prefix: /quotes
              limit: [50]
              window_size: [60]
              window_type: fixed

  - name: rates
    url: http://upstream:8080
    routes:
      - {name: rates, paths: [/rates]}
    plugins:
      - name: key-auth
      # A soft limit: every request passes and is counted. The one that uses the limit up gets an audit record.
      - name: rate-limiting-go
        config:
          strategy: redis
          limit: [100]
          window_size: [60]
          window_type: fixed
          overage: -1
          notify_at: [100]

consumers:
  - {username: alice, keyauth_credentials: [{key: alice-web}, {key: alice-mobile}]}
  - {username: bob, tags: ["group:premium"], keyauth_credentials: [{key: bob-key}]}
