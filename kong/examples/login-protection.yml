# Login protection: the fifth failed login from an address in 15 minutes bans it for 15 minutes. Of guesses
# that are sent all at once, at most 50 are tried. Correct logins cost nothing. See docs/replies.md.
#
# Behind a load balancer, set Kong's trusted_ips and real_ip_header. Otherwise every client has the
# balancer's address, and one client's failures ban them all.
_format_version: "3.0"

services:
  - name: accounts
    url: http://upstream:8080
    routes:
      - name: login
        paths: [/login]
        strip_path: false
        plugins:
          - name: rate-limiting-go
            config:
              namespace: login
              strategy: redis
              identifier: ip
              limit: [5]
              window_size: [900]
              ban_seconds: 900
              # With no reserve, correct logins that are in flight together cannot start a ban.
              on_reply: {statuses: ["401", "403"], reserve: 0}
              # The limit above learns of a failure only from its reply. This rule also counts the
              # logins in flight, so a burst of parallel guesses stops at 50.
              rules:
                - name: parallel-guesses
                  identifier: ip
                  limit: [50]
                  window_size: [900]
                  on_reply: {statuses: ["401", "403"], reserve: 1}
              # A guesser should not learn how many tries are left.
              hide_client_headers: true
              error_message: Too many failed logins. Try again later.
