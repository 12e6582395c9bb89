# Errors cost nothing: a quota of 100 calls a day counts only the calls that succeed. See docs/replies.md.
_format_version: "3.0"

services:
  - name: reports
    url: http://upstream:8080
    routes:
      - name: reports
        paths: [/reports]
        plugins:
          - name: key-auth
          - name: rate-limiting-go
            config:
              namespace: reports
              strategy: redis
              window_type: fixed
              limit: [100]
              window_size: [86400]
              # Each call is charged when it arrives, and refunded if its reply has another status.
              on_reply: {statuses: ["2xx", "3xx"]}
              # Free errors could be sent without end, so this rule counts every call.
              rules:
                - {name: all-calls, limit: [600], window_size: [60]}

consumers:
  - username: alice
    keyauth_credentials: [{key: alice-key}]
