# Abuse control: a limit for each user of each application, and a looser one for each address, which
# catches a client that works through many accounts.
#
# Behind a load balancer, set Kong's trusted_ips and real_ip_header. Otherwise every client has the
# balancer's address, and if that is in bypass.ips nobody is limited.
_format_version: "3.0"

services:
  - name: api
    url: http://upstream:8080
    routes:
      - name: api
        paths: [/api]
        plugins:
          - name: jwt
            config: {claims_to_verify: [exp]}
          # It runs first, so a request that it refuses uses no quota.
          - name: bot-detection
            config: {deny: [sqlmap, masscan]}
          - name: rate-limiting-go
            config:
              strategy: redis
              identifier: jwt_claim
              jwt_claims: [sub, client_id]
              limit: [30]
              window_size: [60]
              rules:
                - {name: per-address, identifier: ip, limit: [100], window_size: [60]}
              # Internal callers, by address, by group, or by a secret in Kong's BYPASS_SECRET.
              bypass:
                ips: [10.20.0.0/16]
                groups: [internal]
                header_name: X-Internal-Caller
                header_value: "{vault://env/bypass-secret}"

      # Health checks have a route without the plugin, so they pass even while its server is down.
      - name: health
        paths: ["~/health$"]
        strip_path: false

consumers:
  - username: login
    jwt_secrets: [{key: login, secret: login-example-secret}]
  - username: batch-jobs
    tags: ["group:internal"]
    jwt_secrets: [{key: batch-jobs, secret: batch-jobs-example-secret}]
