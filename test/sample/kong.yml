# A sample company's API: monthly plans with a burst limit, and a login that bans.
_format_version: "3.0"

services:
  - name: api
    url: http://upstream:8080
    routes:
      - {name: api, paths: [/v1]}
    plugins:
      - name: key-auth
      - name: rate-limiting-go
        config:
          namespace: api
          limit: [2000]
          period: month
          notify_at: [80, 100]
          group_limits:
            - {group: pro, limit: [100000], period: month, overage: 20000}
          rules:
            - {name: burst, identifier: consumer, limit: [1200], window_size: [60]}

  - name: login
    url: http://upstream:8080
    routes:
      - {name: login, paths: [/login]}
    plugins:
      - name: rate-limiting-go
        config: {namespace: login, identifier: ip, limit: [10], window_size: [60], ban_seconds: 120}
