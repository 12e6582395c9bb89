# What Kong's bundled rate-limiting plugin writes as
#
#   {minute: 1000, hour: 20000, month: 1000000, limit_by: consumer, policy: redis}
#
# `ratelimitctl migrate` makes this change for you.
_format_version: "3.0"

services:
  - name: orders
    url: http://upstream:8080
    routes:
      - {name: orders, paths: [/orders]}
    plugins:
      - name: key-auth
      - name: rate-limiting-go
        config:
          limit: [1000, 20000, 1000000]
          window_size: [60, 3600, 2592000]
          window_type: fixed
          calendar: true # 2592000 is then the UTC month, whatever its length
          identifier: consumer
          strategy: redis

consumers:
  - {username: alice, keyauth_credentials: [{key: alice-key}]}
