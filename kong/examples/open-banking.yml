# Open banking: payment limits for each organisation, account limits for each client application,
# a sandbox that only warns, and a record of every refusal.
#
# The epoch style puts X-RateLimit-Limit-60, -Remaining-60 and -Reset-60 on every counted response.
_format_version: "3.0"

services:
  # Confirmation of funds is a route of this service, so it draws on the same quota.
  - name: payments
    url: http://upstream:8080
    routes:
      - {name: payments, paths: [/pisp/domestic-payments]}
      - {name: funds, paths: [/cbpii/funds-confirmations]}
    plugins:
      - name: rate-limiting-go
        config:
          strategy: redis
          identifier: header
          header_name: x-fapi-financial-id
          verify_header: true # 403 unless it is the consumer's custom_id or one of its id: tags
          limit: [100]
          window_size: [60]
          group_limits:
            - {group: premium-psp, limit: [300]}
          header_styles: [epoch]

  - name: accounts
    url: http://upstream:8080
    routes:
      - {name: accounts, paths: [/aisp/accounts]}
    plugins:
      - name: rate-limiting-go
        config:
          strategy: redis
          identifier: jwt_claim
          jwt_claims: [client_id]
          on_missing_identifier: reject
          limit: [60, 500]
          window_size: [60, 3600]
          header_styles: [epoch]

  - name: sandbox
    url: http://upstream:8080
    routes:
      - name: sandbox-payments
        paths: [/sandbox/pisp]
        plugins:
          - name: rate-limiting-go
            config: {strategy: redis, limit: [500], window_size: [60], dry_run: true, header_styles: [epoch]}
      - name: sandbox-accounts
        paths: [/sandbox/aisp]
        plugins:
          - name: rate-limiting-go
            config: {strategy: redis, limit: [300], window_size: [60], dry_run: true, header_styles: [epoch]}

plugins:
  - name: jwt
    config: {claims_to_verify: [exp]}
  # A refusal's entry has the organisation, endpoint, count and reset time under rate_limiting.
  # audit-log.yml writes those records by themselves.
  - name: file-log
    config:
      path: /var/log/kong/requests.log
      custom_fields_by_lua: {request.headers: return nil}

consumers:
  - username: acme-pay
    custom_id: org-acme
    tags: ["id:org-acme-ireland"]
    jwt_secrets: [{key: acme-pay, secret: acme-pay-example-secret}]
  - username: big-psp
    custom_id: org-big
    tags: ["group:premium-psp"]
    jwt_secrets: [{key: big-psp, secret: big-psp-example-secret}]
