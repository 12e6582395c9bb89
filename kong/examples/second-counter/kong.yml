# The gateway in front of main.go. It counts requests, and the service counts their amounts.
_format_version: "3.0"

services:
  - name: payments
    url: http://127.0.0.1:8080
    routes:
      - {name: payments, paths: [/payments], methods: [POST]}
    plugins:
      - name: key-auth
      - name: rate-limiting-go
        config: {limit: [100], window_size: [3600], strategy: redis}

consumers:
  - {username: alice, keyauth_credentials: [{key: alice-key}]}
  - {username: bob, keyauth_credentials: [{key: bob-key}]}
