# A payments API: each consumer gets 1000 requests a minute, over all Kong nodes.
#
# Nodes decide from memory and sync with Redis at least four times a second. Together they admit at most 5%
# more than the limit; max_overshoot changes that.
_format_version: "3.0"

services:
  - name: payments
    url: http://upstream:8080
    routes:
      - {name: payments, paths: [/payments]}
    plugins:
      - name: key-auth
      - name: rate-limiting-go
        config:
          limit: [1000]
          window_size: [60]
          strategy: redis
          sync_rate: 0.25
          namespace: "payments:v2"
          retry_after_jitter_max: 5 # so that refused clients do not all return at once
          redis:
            host: redis.internal
            port: 6379
            ssl: true # verified; give the plugin server SSL_CERT_FILE for a private CA
            timeout: 1000 # milliseconds

consumers:
  - {username: alice, keyauth_credentials: [{key: alice-key}]}
  - {username: bob, keyauth_credentials: [{key: bob-key}]}
