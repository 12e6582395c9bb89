# Limits from a token's claims: each customer gets 5 requests a minute, or 100 if its tier is gold.
# Reports have a limit of their own, in which one costs as many pages as it asks for.
_format_version: "3.0"

services:
  - name: api
    url: http://upstream:8080
    routes:
      - {name: api, paths: [/api]}
    plugins:
      - name: jwt
        config: {claims_to_verify: [exp]}
      - name: rate-limiting-go
        config:
          strategy: redis
          limit: [5] # also for a token with no tier
          window_size: [60]
          expressions:
            custom_key: access_token.claims.sub
            limit: ['has(access_token.claims.tier) && access_token.claims.tier == "gold" ? 100 : 5']
          rules:
            - name: report-pages
              limit: [50]
              window_size: [3600]
              cost: 50 # if the request does not say how many pages it wants
              expressions:
                condition: http.queries.op == "report"
                custom_key: access_token.claims.sub
                cost: 'int(http.queries.pages) > 0 ? int(http.queries.pages) : null'

consumers:
  - username: login
    jwt_secrets: [{key: login, secret: login-example-secret}]
