# Plans that a company bills by: Free, Pro and Enterprise, each with a quota for the calendar month.
# A tag on a consumer names its plan or its organisation. docs/plans.md explains each part.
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
      strategy: redis
      namespace: api # the limit: tags name it

      # Consumers with one org: tag share a quota. A consumer without one has its own.
      identifier: tag
      tag_prefix: "org:"
      counter_key: consumer.username

      # The Free plan, and then the others. A customer keeps its count when it changes plan.
      limit: [100]
      period: month
      timezone: Europe/Berlin
      group_limits:
        # One organisation, which has negotiated 8,000,000 a month and is never cut off.
        - {group: acme, tags: ["org:acme"], limit: [8000000], overage: -1}
        - {group: enterprise, limit: [5000000], overage: -1}
        # Up to 20,000 more are served, and counted as overage.
        - {group: pro, limit: [100000], overage: 20000}

      error_code: 402
      error_message: Your monthly quota is used up
      notify_at: [50, 80, 100]
      usage_path: /v1/usage

      rules:
        - name: burst # on every plan
          identifier: consumer
          limit: [6000]
          window_size: [60]
          error_code: 429
          error_message: Too many requests in one minute

  # The request that reaches 50%, 80% or 100% has rate_limiting.threshold in its entry.
  - name: file-log
    config:
      path: /var/log/kong/requests.log
      custom_fields_by_lua: {request.headers: return nil}

consumers:
  - username: fay
    tags: []
    keyauth_credentials: [{key: fay-example-key}]

  - username: pia # billed on the 17th, at midnight in New York
    tags: ["group:pro", "billing-day:17", "tz:America:New_York"]
    keyauth_credentials: [{key: pia-example-key}]

  - username: tom # has negotiated his own number
    tags: ["group:pro", "limit:api:month=250000"]
    keyauth_credentials: [{key: tom-example-key}]

  - username: acme-web
    tags: ["org:acme"]
    keyauth_credentials: [{key: acme-web-example-key}]
  - username: acme-batch
    tags: ["org:acme"]
    keyauth_credentials: [{key: acme-batch-example-key}]
