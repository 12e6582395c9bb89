# Account information: each consumer gets 60 requests a minute and 500 an hour. A request that one
# window refuses is charged to neither.
#
# No Redis is named, so the plugin server uses RATE_LIMITING_REDIS_URL from its environment.
_format_version: "3.0"

services:
  - name: accounts
    url: http://upstream:8080
    routes:
      - {name: accounts, paths: [/accounts]}
    plugins:
      - name: key-auth
      - name: rate-limiting-go
        config:
          limit: [60, 500]
          window_size: [60, 3600]
          strategy: redis

consumers:
  - {username: alice, keyauth_credentials: [{key: alice-key}]}
