# Bad keys: the tenth wrong API key from an address in ten minutes bans it for an hour, even if it then
# finds a valid key. Of guesses that are sent all at once, at most 50 are tried. Each consumer also has an
# ordinary limit.
#
# It needs rate-limiting-go-preauth in Kong's plugins setting; see docs/replies.md.
# Behind a load balancer, set Kong's trusted_ips and real_ip_header.
_format_version: "3.0"

services:
  - name: api
    url: http://upstream:8080
    routes:
      - name: api
        paths: [/api]
        plugins:
          # It runs before key-auth, so it sees the requests that key-auth refuses.
          - name: rate-limiting-go-preauth
            config:
              namespace: bad-keys
              strategy: redis
              identifier: ip
              limit: [10]
              window_size: [600]
              ban_seconds: 3600
              on_reply: {statuses: ["401"], reserve: 0}
              # The limit above learns of a wrong key only from its reply. This rule also counts the requests
              # in flight, with valid keys too: an address may have 50 that began in the last few seconds.
              rules:
                - name: parallel-guesses
                  identifier: ip
                  limit: [50]
                  window_size: [5]
                  on_reply: {statuses: ["401"], reserve: 1}
              hide_client_headers: true
          - name: key-auth
          - name: rate-limiting-go
            config:
              namespace: api
              strategy: redis
              limit: [1000]
              window_size: [3600]

consumers:
  - username: alice
    keyauth_credentials: [{key: alice-key}]
