# Tyk's three levels on one request: a limit for each key, one for the whole API and one for an
# endpoint. A request must pass all that apply, and a refused one uses up none of them.
_format_version: "3.0"

services:
  - name: api
    url: http://upstream:8080
    routes:
      - {name: v1, paths: [/v1], strip_path: false}
    plugins:
      - name: key-auth
      - name: rate-limiting-go
        config:
          strategy: redis
          identifier: credential
          limit: [200]
          window_size: [60]
          group_limits:
            - {group: premium, limit: [900]}
          rules:
            - name: whole-api
              identifier: service
              limit: [1000]
              window_size: [60]
            - name: create-payment
              methods: [POST]
              path_prefix: /v1/payments
              identifier: service # all callers together; credential would give each key its own 100
              limit: [100]
              window_size: [60]

consumers:
  - {username: alice, keyauth_credentials: [{key: alice-key}]}
  - {username: bob, tags: ["group:premium"], keyauth_credentials: [{key: bob-key}]}
